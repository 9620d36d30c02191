"""A long table that is kept sparse gives what the same table gives when it is made dense."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import expweights as ew
from expweights.forecast import sparse as sparse_model
from expweights.forecast.rules.auto import guard
from expweights.tables import sparse
from tests.suite import interpreted


def crowd(series=3, times=60, models=40, answers=4, seed=0, own=False):
    """Each target has up to `answers` models: from all of them, or from its series' `own`."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, answers + 1, series * times)
    target = np.repeat(np.arange(series * times), counts)
    who = np.concatenate([rng.choice(models, count, replace=False) for count in counts])
    who += own * models * (target // times)
    y = (50 + 10 * np.sin(np.arange(series * times) / 5) + rng.normal(size=series * times))[target]
    skill = rng.uniform(0.5, 5, who.max() + 1)[who]
    columns = {"unique_id": target // times, "time": target % times, "y": y}
    table = pl.DataFrame(columns | {"model": who, "value": y + skill * rng.normal(0.3, 1, len(y))})
    return table.with_columns(model=pl.format("team{}x", "model")).sample(
        fraction=1, shuffle=True, seed=1
    )


def with_accidents(table):
    values = table["value"].to_numpy().copy()
    values[:6] = [1e9, -1e7, np.inf, np.nan, 400.0, 3e5]
    return table.with_columns(value=values, y=pl.when(pl.col("time") % 17 != 5).then("y"))


def with_intervals(table):
    ends = [
        table.with_columns(pl.col("model") + suffix, pl.col("value") + shift).sample(
            fraction=0.9, seed=2
        )
        for suffix, shift in (("-lo-80", -4), ("-hi-80", 4), ("-q-50", 0))
    ]
    return pl.concat([table.filter(~pl.col("model").str.contains("1")), *ends])


def as_classes(table):
    chance = 1 / (1 + ((50 - pl.col("value")) / 5).exp())
    table = table.with_columns(
        y=pl.when(pl.col("y") > 50).then(pl.lit("up")).otherwise(pl.lit("down"))
    )
    up = table.with_columns(pl.col("model") + ":up", value=chance.round(2))
    down = table.with_columns(pl.col("model") + ":down", value=1.01 - chance.round(2))
    return pl.concat([up, down])


@pytest.fixture
def both(monkeypatch):
    def run(work):
        dense = work()
        with monkeypatch.context() as patch:
            patch.setattr(sparse, "LEAST_CELLS", 0)
            patch.setattr(sparse, "LEAST_CELLS_PER_VALUE", 0)
            return dense, work()

    return run


def assert_close(ours, theirs):
    if isinstance(theirs, pl.DataFrame):
        assert_frame_equal(ours, theirs, rel_tol=1e-7, abs_tol=1e-9)
    elif isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_close(ours[key], theirs[key])
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_close(*pair)
    else:
        assert ours == (
            pytest.approx(theirs, rel=1e-7, abs=1e-9) if isinstance(theirs, float) else theirs
        )


def without_oracles(summary):
    return summary | {"scores": [row for row in summary["scores"] if row["kind"] != "oracle"]}


PRIOR = {f"team{k}x": 1.0 + k % 3 for k in range(40)}
CASES = {
    "pooled": (crowd(), {}),
    "own models": (crowd(6, models=4, own=True), {}),
    "more than the regression lists": (crowd(2, 150, models=120), {}),
    "long rows": (crowd(1, models=90, answers=40), {}),
    "unpooled": (crowd(), {"pool": False}),
    "late outcomes": (crowd(), {"delay": 3, "loss": "absolute"}),
    "accidents": (with_accidents(crowd()), {"benchmark": "team3x", "exclude": "team4x"}),
    "prior": (crowd(), {"prior": PRIOR}),
    "own intervals": (with_intervals(crowd(models=12)), {}),
    "added intervals": (crowd(), {"intervals": 80}),
    "classes": (as_classes(crowd()), {}),
    "another rule": (crowd(), {"rule": "mlpol", "bounds": (45, 55)}),
    "another rule, pooled": (crowd(), {"rule": "mlpol", "bounds": (45, 55), "pool": True}),
    "ridge": (with_accidents(crowd(models=6, own=True)), {"rule": "ridge"}),
}


@pytest.mark.parametrize(("table", "options"), CASES.values(), ids=CASES)
def test_every_result_is_that_of_the_dense_table(both, table, options):
    dense, kept = both(lambda: ew.combine(table, **options))
    assert kept.run.parts[0].rounds.is_sparse
    assert not dense.run.parts[0].rounds.is_sparse
    for name in ("forecasts", "weights", "long_weights", "next_weights"):
        assert_close(getattr(kept, name), getattr(dense, name))
    assert_close(without_oracles(kept.summary), without_oracles(dense.summary))
    assert_close(kept.scores_by("series"), dense.scores_by("series"))
    ours, theirs = kept.run.parts[0].model, dense.run.parts[0].model
    assert_close(ours.regret().tolist(), theirs.regret().tolist())
    assert (ours.seen() == theirs.seen()).all()
    assert (ours.regret() <= ours.bound() + 1e-9).all()
    assert_close(
        *(vars(result.explain(unique_id=0, time=40))["weights"] for result in (kept, dense))
    )


@pytest.mark.parametrize("options", [{}, {"pool": False}])
def test_a_future_table_may_have_new_series_and_new_pairs(both, options):
    past, future = crowd(), crowd(4, 2, seed=5).with_columns(pl.col("time") + 60).drop("y")
    dense, kept = both(lambda: ew.combine(past, **options))
    expected = list(dense.apply(future, weights=True))
    for result in (dense, kept, kept):
        for applied in both(lambda result=result: list(result.apply(future, weights=True))):
            assert_close(applied, expected)


def test_plain_python_gives_the_compiled_forecasts(both):
    table = crowd(times=20)
    expected = ew.combine(table).forecasts
    with interpreted():
        for result in both(lambda: ew.combine(table)):
            assert_close(result.forecasts, expected)


def test_the_oracles_are_those_of_each_series_own_models(both):
    table = crowd(4, 90, models=3, answers=3, own=True)
    kept = both(lambda: ew.combine(table))[1].scores.filter(kind="oracle")
    alone = pl.concat([ew.combine(part).scores for part in table.partition_by("unique_id")])
    for name in ("best convex blend", "best linear blend", "best sequence, 4 switches"):
        expected = alone.filter(name=name)["loss"].mean()
        assert kept.filter(name=name)["loss"].item() == pytest.approx(expected, rel=1e-5)


def test_the_page_and_the_ranking_are_those_of_the_dense_table(both):
    table = with_accidents(crowd())
    dense, kept = both(lambda: ew.combine(table)._curves())
    for name in ("cumulative", "weights"):
        ours, theirs = (getattr(curves, name)[1] for curves in (kept, dense))
        assert ours.keys() == theirs.keys()
        np.testing.assert_allclose([*ours.values()], [*theirs.values()], atol=1e-9)
    assert_close(*both(lambda: ew.compare(table, rules=["auto", "ridge"]).summary))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (crowd().with_columns(y=1.0), r"forecast of 'team\d+x'"),
        (as_classes(crowd())[1:], "is empty"),
        (pl.concat([crowd(), crowd()[7].with_columns(value=1.0)]), "the same thing"),
    ],
)
def test_refusals_are_those_of_the_dense_table(both, table, message):
    def refusal():
        with pytest.raises(ew.InputError, match=message) as caught:
            ew.combine(table, models="team*", loss="log")
        return str(caught.value)

    dense, kept = both(refusal)
    assert dense == kept


def test_long_weights_add_up_to_the_forecasts():
    table = crowd()
    result, keys = ew.combine(table), ["unique_id", "time"]
    terms = result.long_weights.join(table, [*keys, "model"], "left")
    assert terms.filter(pl.col("value").is_null())["model"].unique().to_list() == ["offset"]
    summed = terms.group_by(keys).agg(value=(pl.col("weight") * pl.col("value").fill_null(1)).sum())
    expected = result.forecasts.filter(model="combined").select(*keys, "value")
    assert_close(summed.sort(keys), expected.sort(keys))


def test_in_a_pool_the_next_weights_go_to_the_series_own_models():
    result = ew.combine(crowd(2, models=3, answers=3, own=True))
    weights = result.next_weights.drop("unique_id", "model")
    np.testing.assert_allclose(weights.to_numpy().reshape(2, 2, 3).sum(axis=2), np.eye(2))


def test_a_crowd_keeps_its_certificate_between_the_guards_passes(both):
    table = crowd(1, 1203, models=4 * guard.CROWD)
    dense, kept = both(lambda: ew.combine(table))
    assert_close(kept.forecasts, dense.forecasts)
    model = kept.run.parts[0].model
    assert model.groups.members.rule.guards.members.totals.answers.item() > 0
    assert (model.regret() <= model.bound()).all()
    assert_close(model.bound().tolist(), dense.run.parts[0].model.bound().tolist())


def test_memory_follows_the_rows():
    table = crowd(1000, 10, models=3, answers=3, own=True)
    ew.combine(table)
    tracemalloc.start()
    result = ew.combine(table)
    assert len(result.summary["next_weights"]) == 3000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 3000 * 8 / 4


def test_sizes_past_the_limits_are_refused(monkeypatch):
    result = ew.combine(crowd(300, 10, models=3, answers=3, own=True))
    monkeypatch.setattr(sparse_model.is_too_padded, "__defaults__", (0,))
    with pytest.raises(ew.InputError, match="long_weights"):
        _ = result.weights
    monkeypatch.setattr(sparse_model, "MOST_WIDENED_CELLS", 0)
    with pytest.raises(ew.InputError, match="Use the default rule"):
        ew.combine(crowd(1, 2000, models=4000), rule="mlpol", bounds=(45, 55))
