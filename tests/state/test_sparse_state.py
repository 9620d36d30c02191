"""A state whose log and models are sparse gives what a dense one gives, at the cost of its rows."""

import tracemalloc
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import expweights as ew
from expweights.forecast.rules.registry import RULES
from expweights.forecast.sparse import SparseModel
from expweights.forecast.state import container
from expweights.forecast.state.kernels import saved_fields
from expweights.forecast.state.models import describe_model, restore_model
from expweights.pipeline.incremental.saved import SavedState
from expweights.tables import sparse
from tests.state.make_fixtures import Tally
from tests.tables.test_sparse import CASES, assert_close, crowd, without_oracles

TIME = pl.col("time")


@contextmanager
def kept_sparse(is_sparse=True):
    least = 0 if is_sparse else 2**40
    with patch.multiple(sparse, LEAST_CELLS=least, LEAST_CELLS_PER_VALUE=0):
        yield


def ours(result):
    forecasts = result.forecasts.filter(pl.col("model").str.starts_with("combined"))
    return forecasts.sort("time", "unique_id", "model")


@pytest.mark.parametrize("sparse_from", [0, 40])
@pytest.mark.parametrize(("table", "options"), CASES.values(), ids=CASES)
def test_day_by_day_equals_one_long_run(table, options, sparse_from, tmp_path):
    table = table.filter(TIME < 60, (pl.col("unique_id") != 1) | (TIME > 41))
    found, state = [], tmp_path / "s"
    for first, last in ((0, 38), (39, 39), (40, 41), (42, 50), (51, 59)):
        with kept_sparse(first == sparse_from):
            rows = table.filter(TIME.is_between(first, last))
            found.append(result := ew.combine(rows, state=state, log_length=3, **options))
    expected = ew.combine(table, **options)
    assert isinstance(result.run.parts[0].model, SparseModel)
    assert_frame_equal(pl.concat(map(ours, found)), ours(expected), rel_tol=1e-9)
    assert_close(*(each.summary["certificate"]["forecasters"] for each in (result, expected)))


@pytest.mark.parametrize("sparse_from", [0, 2, 5])
@pytest.mark.parametrize("options", [{}, {"pool": False}, {"prior": CASES["prior"][1]["prior"]}])
def test_corrections_drops_and_undo_give_what_they_give_in_a_dense_state(
    options, sparse_from, tmp_path
):
    table = crowd()
    changed = table.with_columns(pl.col("value", "y") + TIME % 2).filter(TIME.is_between(40, 43))
    joined = crowd(seed=1).join(table, ["unique_id", "time", "model"], "anti").filter(time=43)
    mended = table.with_columns(pl.col("y") + TIME.eq(3))
    steps = [
        table.filter(TIME < 42),
        table.filter(TIME.is_between(42, 43)),
        pl.concat([changed, joined.with_columns(y=None)]),
        lambda state: state.undo(),
        lambda state: state.drop("team1*"),
        table.filter(TIME.is_between(41, 50)),
        lambda state: state.undo(),
        table.filter(TIME.is_between(44, 50)),
        table.filter(TIME.is_between(40, 52)),
        table.filter(TIME.is_between(40, 53)),
        mended.filter(TIME < 55),
        mended.filter(TIME < 56),
    ]
    future = table.filter(time=55).drop("y").with_columns(time=57)

    def results(path, sparse_from):
        for at, step in enumerate(steps):
            if callable(step):
                yield step(ew.State(path))
                continue
            with kept_sparse(at >= sparse_from):
                result = ew.combine(step, state=path, log_length=5, **options)
            assert result.run.parts[0].rounds.is_sparse == (at >= sparse_from)
            weights = result.long_weights.sort("unique_id", "time", "model")
            yield [result.forecasts, weights, result.next_weights, without_oracles(result.summary)]
        yield [
            {name: weight for name, weight in series["weights"].items() if weight}
            for series in ew.State(path).show()["series"]
        ]
        yield ew.combine(table.filter(TIME.is_between(52, 56)), state=path).apply(future)

    for pair in zip(results(tmp_path / "a", sparse_from), results(tmp_path / "b", 99), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("rule", [*RULES, Tally])
def test_every_rule_can_be_made_sparse_and_saved(rule):
    """With each of its numbers set to its forecaster's index, to show where they go. No compiling."""
    loss = "log" if rule == "bayes" else "brier" if rule == "aggregating" else None
    dense = ew.forecast.model.Model(rule, loss, forecasters=211, groups=2)
    seen = np.isin(np.arange(211), [7, 90, 200])
    for path, piece in saved_fields(dense.groups).items():
        if piece.shape[-1] == 211:
            piece[:] = seen if path.endswith("seen") else np.arange(211)
    model = SparseModel.of(dense)
    model = restore_model(describe_model(model), rule, loss, is_sparse=True)
    np.testing.assert_array_equal(model.regret()[:, seen], [[7, 90, 200]] * 2)
    np.testing.assert_array_equal(model.seen(), dense.seen())
    assert model.table.shape[1] == (211 if rule is Tally else 3)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (path, value)
        for path in ("places", "fields/rule.places")
        for value in (-2, -1, "repeat", 10**6)
    ],
)
def test_a_place_that_is_out_of_range_or_repeated_is_refused(path, value, tmp_path):
    with kept_sparse():
        ew.combine(crowd(), state=(state := tmp_path / "s"), log_length=3)
    document = SavedState.read(state, None, None).described()
    places = document["checkpoint"]["parts"][0]["model"]
    for key in path.split("/"):
        places = places[key]
    places.flat[0] = places.flat[1] if value == "repeat" else value
    container.write_document(state, "table", document)
    with pytest.raises(ew.InputError, match="a place"):
        ew.State(state).show()


@pytest.mark.parametrize("first_series", [20, 2000])
def test_memory_and_size_follow_the_rows(first_series, tmp_path):
    table, state = crowd(2000, 10, models=3, answers=3, own=True), tmp_path / "s"
    is_first = (TIME < 8) & (pl.col("unique_id") < first_series)
    expected = ours(ew.combine(table, pool=True)).filter(time=9)
    tracemalloc.start()
    for rows in (is_first, ~is_first & (TIME < 9), TIME.eq(9)):
        result = ew.combine(table.filter(rows), state=state, pool=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_frame_equal(ours(result), expected, rel_tol=1e-9)
    assert peak < 20_000 * 6000 * 8 / 4
    assert state.stat().st_size < 20_000 * 1000
