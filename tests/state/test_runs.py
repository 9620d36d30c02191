"""What a run on a state remembers, counts and refuses."""

import signal
import subprocess
import sys
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import expweights as ew
from expweights.pipeline.incremental import pools, window
from expweights.pipeline.incremental.saved import SavedState
from expweights.pipeline.incremental.window import CONTEXT, EXPIRY_ISSUES
from expweights.tables import grouping
from tests.state.damage import forged
from tests.state.make_fixtures import Tally, cubic
from tests.tables import samples

TABLE = samples.wide_table(series=1, days=120).drop("unique_id").fill_null(50.0)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "load.state"


@pytest.fixture
def run(state):
    return lambda table, **options: ew.combine(table, state=state, **options)


def notes(result):
    return " ".join(result.summary["notes"])


def whole(table):
    return ew.combine(table).forecasts["combined"]


def unknown(table):
    return table.with_columns(y=None)


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_a_first_run_is_a_run_without_a_state(name, run):
    sample = samples.SAMPLES[name]()
    found, expected = (how(sample.table, **sample.options) for how in (run, ew.combine))
    for frame in ("forecasts", "weights", "next_weights", "scores"):
        assert_frame_equal(getattr(found, frame), getattr(expected, frame), rel_tol=1e-9)


def test_a_rerun_returns_the_log_skips_the_rest_and_changes_nothing(run, state):
    first, saved, held = run(TABLE, log_length=50), state.read_bytes(), 50 + CONTEXT
    assert_frame_equal(run(TABLE).forecasts, first.forecasts, check_exact=True)
    again = run(TABLE[20:])
    assert state.read_bytes() == saved
    assert_frame_equal(again.forecasts.tail(held), first.forecasts.tail(held), check_exact=True)
    assert_frame_equal(again.weights.tail(held), first.weights.tail(held))
    assert again.forecasts["combined"].null_count() == 100 - held
    assert f"older than the state's log: {100 - held} rows" in notes(again)


def test_a_changed_row_is_forecast_afresh_and_the_others_keep_what_was_issued(run):
    issued = run(TABLE[:50]).forecasts["combined"]
    day = pl.int_range(120)
    mended = TABLE.with_columns(
        y=pl.col("y") + 10 * (day == 44), ets=pl.col("ets") + 5 * (day == 47)
    )
    result = run(mended[44:55])
    assert "as if always so: 1 outcome" in notes(result)
    assert "from new values: 1 row" in notes(result)
    expected = ew.combine(mended).forecasts["combined"][44:55]
    expected = expected.scatter([0, 1, 2, 4, 5], issued.gather([44, 45, 46, 48, 49]))
    np.testing.assert_allclose(result.forecasts["combined"], expected, rtol=1e-9)
    returned = np.append(issued[:44], expected)
    assert result.scores["loss"][0] == pytest.approx(
        np.mean((returned - mended["y"][:55].to_numpy()) ** 2)
    )
    rows = mended[44:55]
    blend = (result.weights[samples.MODELS] * rows[samples.MODELS]).sum_horizontal()
    np.testing.assert_allclose(blend + result.weights["offset"], expected)


def test_a_placeholder_that_is_mended_each_morning_does_no_harm(run):
    run(TABLE[:20], log_length=4)
    for day in range(20, 32):
        result = run(pl.concat([TABLE[day - 1], TABLE[day].with_columns(y=0.0)]))
    assert result.forecasts["combined"][-1] == pytest.approx(whole(TABLE)[31], rel=1e-9)


def test_a_rolling_file_is_forecast_afresh_however_far_ahead_it_reaches(run):
    run(TABLE[:20], log_length=4)
    for day in range(20, 26):
        ahead = unknown(TABLE[day : day + 14]).with_columns(pl.col("gbm") + pl.int_range(14))
        result = run(pl.concat([TABLE[day - 1], ahead], how="vertical_relaxed"))
    assert result.forecasts["combined"][1] == pytest.approx(whole(TABLE)[25], rel=1e-9)


@pytest.mark.parametrize("rows", [2, 20])
def test_rows_dated_a_century_ahead_do_no_lasting_harm(run, rows):
    table, time = samples.wide_table(), pl.col("time")
    days = table["time"].unique().sort()
    run(table.filter(time < days[30]), pool=True, log_length=5)
    run(table.head(rows).with_columns(time.dt.offset_by("83y")))
    for day in days[30:33]:
        found = run(table.filter(time == day)).forecasts
    assert_frame_equal(found, ew.combine(table, pool=True).forecasts.filter(time == day))


def test_a_table_whose_new_rows_are_all_too_old_is_refused(run):
    run(TABLE[:50], log_length=5)
    misdated = unknown(TABLE[50]).with_columns(pl.col("time").dt.offset_by("-10y"))
    for known in (TABLE[49], TABLE[10:50]):
        with pytest.raises(ew.InputError, match=f"row {len(known)}: this row is older than the"):
            run(pl.concat([known, misdated], how="vertical_relaxed"))


def test_a_history_that_is_restated_daily_does_not_hold_the_checkpoint_back(run, state):
    for day in range(30, 60, 3):
        window = TABLE[day - 30 : day]
        result = run(window.with_columns(pl.col("y", "ets") + day / 100), log_length=5)
    assert "first values stand" in notes(result)
    assert ew.State(state).show()["series"][0]["rows"] <= 5 + 3 + CONTEXT + 1


def test_an_outcome_that_comes_after_the_checkpoint_has_passed_is_still_learned(run):
    run(TABLE[:40].with_columns(y=pl.when(pl.int_range(40) != 3).then("y")), log_length=5)
    for rows, learned in (
        (TABLE[3, :].select("time", "y"), 40),
        (TABLE[40:45], 45),
        (TABLE[45], 46),
    ):
        assert run(rows).run.parts[0].model.outcomes_learned().tolist() == [learned]


@pytest.mark.parametrize("has_outcomes", [True, False])
def test_the_size_does_not_follow_the_history(run, state, has_outcomes):
    rng, sizes = np.random.default_rng(0), []
    for start, stop in ((0, 1000), (1000, 1001), (1001, 20_000), (20_000, 20_001)):
        y, a, b = rng.normal(size=(3, stop - start))
        table = pl.DataFrame({"time": range(start, stop), "y": y, "a": a, "b": b})
        result = run(table if has_outcomes else unknown(table))
        sizes.append(state.stat().st_size)
    assert sizes[3] < 1.1 * sizes[1]
    assert ("Expired: 1" in notes(result)) != has_outcomes


@pytest.mark.parametrize(
    ("later", "is_learned"), [(EXPIRY_ISSUES - 1, True), (EXPIRY_ISSUES, False)]
)
def test_a_row_waits_for_a_stated_age(run, later, is_learned):
    known = later + 10
    table = pl.DataFrame(
        {"time": range(1 + known), "y": [None] + [1.0] * known, "a": 1.0, "b": 2.0}
    )
    run(table, log_length=10)
    with nullcontext() if is_learned else pytest.raises(ew.InputError, match="whole history"):
        run(pl.DataFrame({"time": [0], "y": [1.0]}))
    assert run(table[-1]).run.parts[0].model.outcomes_learned().tolist() == [known + is_learned]


def test_a_row_is_never_forecast_by_a_model_that_knows_later_outcomes(run):
    run(pl.concat([TABLE[:10], TABLE[11:18], TABLE[19:20]]), log_length=3)
    found = run(pl.concat([TABLE[10], TABLE[18]])).forecasts["combined"].to_list()
    assert found == pytest.approx(whole(TABLE).gather([10, 18]).to_list(), rel=1e-9)


def test_after_a_back_test_come_forecasts_without_a_cutoff_and_actuals(run):
    table, cutoff = samples.nixtla().table, pl.col("cutoff")
    days = table["cutoff"].unique().sort()
    history = table.filter(pl.col("ds") <= days[12])
    longer = ew.combine(pl.concat([history, table.filter(cutoff >= days[12])]), by="horizon")
    for day in days[12:16]:
        future = table.filter(cutoff == day).drop("y", "cutoff")
        if day == days[12]:
            found = run(history, by="horizon", apply=future)
        else:
            run(table.filter(pl.col("ds") == day).select("unique_id", "ds", "y").unique())
            found = run(future)
        expected = longer.forecasts.filter(cutoff == day).drop("y", "cutoff")
        assert_frame_equal(found.forecasts, expected, rel_tol=1e-9)


@pytest.mark.parametrize("name", ["wide", "long", "nixtla", "odds"])
def test_an_output_that_is_given_again_keeps_the_forecasts_older_than_the_log(name, run):
    result = run(samples.SAMPLES[name]().table, log_length=2)
    first, time = result.forecasts, pl.col(result.layout.roles.time)
    for given in (first, first.filter(time > time.min())):
        assert_frame_equal(run(given).forecasts, given, rel_tol=1e-12)


def test_undo_takes_back_runs_and_drops_one_by_one(run, state):
    table, time = samples.wide_table(), pl.col("time")
    days, saved = table["time"].unique().sort(), ew.State(state)
    run(table.filter(time < days[30]), log_length=5)
    run(table.filter(time == days[30]).with_columns(y=1e6, llm=3.0))
    run(table.filter(time == days[31]))
    run(table.filter(time == days[31]))
    saved.drop("ets", "s0")
    assert saved.undo() == "Undone: the drop of 'ets' and 's0'."
    for _ in range(2):
        assert "which made 2 forecasts" in saved.undo()
    with pytest.raises(ew.InputError, match="nothing left to undo"):
        saved.undo()
    found, expected = run(table.filter(time >= days[30])), ew.combine(table)
    assert_frame_equal(found.forecasts, expected.forecasts.filter(time >= days[30]))
    assert_frame_equal(found.next_weights, expected.next_weights)


def test_a_retired_forecaster_is_marked_and_can_be_dropped(run, state):
    table = TABLE.with_columns(pl.when(pl.int_range(120) < 60).then("ets"))
    assert "Absent from the last 30 issues: 'ets'" in notes(run(table[:100], log_length=35))
    saved = ew.State(state)
    assert saved.show()["absent"] == ["ets"]
    for wrong, message in (("est", "the state has 'arima'"), ("*", "nothing to combine")):
        with pytest.raises(ew.InputError, match=message):
            saved.drop(wrong)
    saved.drop("ets")
    result = run(unknown(TABLE[100]))
    assert result.forecasts["combined"][0] == pytest.approx(whole(table)[100], rel=1e-9)
    views = result.scores["name"], result.next_weights, result.weights, saved.show()["series"]
    assert "ets" not in str(views)
    assert result.summary["forecasters"] == saved.show()["forecasters"] == ["arima", "gbm"]
    assert result.apply(TABLE[100].drop("y"))["combined"][0] == pytest.approx(whole(table)[100])


def test_show_agrees_with_the_run_and_changes_nothing(run, state):
    table = samples.wide_table().with_columns(y=pl.when(pl.int_range(80) < 78).then("y"))
    result, before = run(table, delay=1), state.read_bytes()
    shown = ew.State(state).show()
    assert (shown["options"]["delay"], state.read_bytes()) == (1, before)
    assert [(s["series"], s["pending"], s["pending_from"]) for s in shown["series"]] == [
        ("s0", 1, "2024-01-13"),
        ("s1", 2, "2024-02-13"),
    ]
    assert shown["relative_to_mean"] == pytest.approx(result.summary["verdict"]["relative_to_mean"])
    for series, weights in zip(
        shown["series"], result.next_weights.drop("unique_id").to_dicts(), strict=True
    ):
        assert series["weights"] == pytest.approx(weights)


def test_the_log_keeps_a_benchmark(run):
    run(TABLE[:30], benchmark="ets")
    found, expected = run(TABLE[30:40]), ew.combine(TABLE[:40], benchmark="ets")
    assert_frame_equal(found.scores, expected.scores)
    np.testing.assert_array_equal(
        *(r._job.arranged.benchmarks(r.layout.outputs[0])["ets"] for r in (found, expected))
    )


def test_new_memos_are_made_where_the_saved_ones_do_not_fit(run, state):
    first = run(TABLE[:40], delay=8, log_length=3).forecasts["combined"]
    saved = SavedState.read(state, None, None)
    (part,) = saved.checkpoint.parts
    saved.checkpoint.parts[0] = replace(part, memos=np.full((len(part.ids), 999), np.nan))
    saved.write(state)
    found = run(TABLE[30:50]).forecasts["combined"]
    assert found[:10].equals(first[30:])
    np.testing.assert_allclose(found, ew.combine(TABLE, delay=8).forecasts["combined"][30:50], 0.01)


def test_rows_that_are_ready_but_empty_are_forecast_once_they_are_filled(run):
    empty = TABLE[:100].with_columns(
        pl.when(pl.int_range(pl.len()) < 10).then(pl.exclude("time")).name.keep()
    )
    run(empty)
    assert_frame_equal(run(TABLE).forecasts, ew.combine(TABLE).forecasts, rel_tol=1e-9)


def test_a_log_that_adds_each_outcome_as_a_row_of_its_own(run):
    run(TABLE[:5])
    log = pl.concat([unknown(TABLE[5:20]), TABLE[5:20, ["time", "y"]]], how="diagonal_relaxed")
    expected = ew.combine(TABLE[:20]).forecasts["combined"][5:].to_list()
    np.testing.assert_allclose(run(log).forecasts["combined"], expected * 2, rtol=1e-9)


def test_earlier_horizons_learn_an_outcome_that_only_the_latest_row_brings(run):
    table, cutoff = samples.nixtla().table, pl.col("cutoff")
    for today in table["cutoff"].unique().sort()[:8]:
        come = table.filter(pl.col("ds") == today, cutoff == today - timedelta(1))
        result = run(
            pl.concat([come, unknown(table.filter(cutoff == today))], how="vertical_relaxed")
        )
    expected = ew.combine(table).forecasts.filter(cutoff == today)
    assert_frame_equal(result.forecasts.tail(9).drop("y"), expected.drop("y"), rel_tol=1e-9)


def test_in_a_delayed_pool_a_series_that_returns_is_forecast(run):
    table = samples.wide_table()
    run(table[:10].vstack(table[40:70]), pool=True, delay=2)
    assert run(table[30].vstack(table[70])).forecasts["combined"].null_count() == 0


def test_apply_knows_the_places_of_late_series_and_absent_forecasters(run):
    table, cutoff = samples.nixtla().table, pl.col("cutoff")
    is_early = cutoff < samples.START + timedelta(8)
    table = table.filter(~is_early | (pl.col("unique_id") != "s0"))
    run(table.filter(is_early), pool=True)
    run(table.filter(~is_early))
    result = run(table.tail(1).drop("gbm"))
    future = table.filter(cutoff == cutoff.max()).drop("y", "cutoff")
    assert_frame_equal(result.apply(future), ew.combine(table, pool=True).apply(future))


@pytest.fixture
def pools_of_two(monkeypatch):
    for module in (grouping, pools):
        monkeypatch.setattr(module, "POOL_SIZE", 2)


def test_series_fill_the_default_pools_in_order_of_arrival(run, pools_of_two):
    table, day = samples.wide_table(series=5, days=24), pl.col("time").rank("dense")
    # The last by name comes first.
    table = table.filter(day > 4 * (4 - pl.col("unique_id").str.slice(1).cast(int)))
    table = table.sort("time", "unique_id")
    expected = ew.combine(table)
    found = [run(rows, log_length=2) for rows in table.iter_slices(7)]
    assert (expected.run.pooled, expected.run.groups.size) == (True, 3)
    assert_frame_equal(
        pl.concat(each.forecasts for each in found), expected.forecasts, rel_tol=1e-9
    )
    assert_frame_equal(found[-1].next_weights, expected.next_weights, rel_tol=1e-9)
    assert_frame_equal(found[-1].apply(table.tail(5)), expected.apply(table.tail(5)), rel_tol=1e-9)


def test_your_own_rule_and_loss_are_passed_again(run):
    table, own = samples.wide_table(days=12), {"rule": Tally}
    run(table[12:18], **own)
    with pytest.raises(ew.InputError, match="your own rule"):
        run(table)
    assert_frame_equal(run(table, **own).forecasts, ew.combine(table, **own).forecasts)
    with pytest.raises(ew.InputError, match="loss 'square'"):
        run(table, loss=cubic, **own)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_forged_log_gives_a_result_or_a_refusal(run, state):
    run(TABLE[:20], log_length=3, delay=1)
    run(TABLE[18:23].with_columns(pl.col("y") + 1))
    whole, rng, results = state.read_bytes(), np.random.default_rng(0), 0
    for trial in range(60):
        state.write_bytes(forged(whole, rng))
        with suppress(ew.InputError):
            (ew.State(state).undo if trial % 2 else ew.State(state).show)()
            results += len(run(TABLE[23:25]).forecasts) == 2
    assert 0 < results < 50


def test_names_in_options_may_be_absent_and_newcomers_may_be_added(run):
    run(TABLE[:20].with_columns(note=1), models="arima,ets", exclude="note")
    assert run(TABLE[20:25].drop("ets")).summary["forecasters"] == ["arima", "ets"]
    assert "combined from now on: 'gbm'" in notes(run(TABLE[25:30], models="arima,ets,gbm"))


def test_the_order_of_day_and_month_is_remembered(run):
    spelled = TABLE.with_columns(pl.col("time").dt.strftime("%m/%d/%Y"))
    run(spelled[:27])
    found = run(spelled[27]).forecasts["combined"][0]
    assert found == pytest.approx(ew.combine(TABLE).forecasts["combined"][27], rel=1e-9)


NEXT = TABLE[20:22]
DISAGREEMENTS = [
    (NEXT, {"rule": "mlpol"}, "rule 'auto', not 'mlpol'"),
    (NEXT, {"loss": "absolute"}, "loss 'square', not 'absolute'"),
    (NEXT, {"delay": 1}, "with --delay 0, not with 1"),
    (NEXT, {"issued_at": "12:00"}, "without --issued-at"),
    (NEXT, {"by": "weekday"}, "without --by"),
    (NEXT, {"pool": True}, "--pool"),
    (NEXT, {"name": "ours"}, "--name combined"),
    (NEXT, {"target": "ets"}, "with --target 'y'"),
    (NEXT, {"exclude": "ets"}, "combines 'ets'"),
    (NEXT, {"benchmark": "e*"}, "combines 'ets'"),
    (NEXT, {"log_length": 0}, "--log-length"),
    (NEXT, {"models": "ets,gbm"}, "combines 'arima'"),
    (NEXT, {"prior": dict.fromkeys(samples.MODELS, 1)}, "another prior"),
    (NEXT.with_columns(unique_id=pl.lit("a")), {}, "series columns are 'unique_id'"),
    (NEXT.with_columns(cutoff=samples.START), {}, "issued columns are 'cutoff'"),
    (NEXT.rename({"time": "date"}), {}, "lacks 'time'"),
    (NEXT.rename({"y": "actual"}), {}, "might be among 'actual'"),
    (NEXT.with_columns(time=pl.Series([1, 2])), {}, "the state's times are dates"),
    (NEXT.with_columns(pl.col("ets").alias("ets-lo-80")), {}, "the state has points"),
    (NEXT.with_columns(y=np.inf), {}, "row 0, column 'y'"),
    (NEXT.vstack(NEXT), {}, "duplicate"),
]


def test_what_disagrees_with_the_state_is_refused_and_changes_nothing(run, state):
    run(TABLE[:20])
    before = state.read_bytes()
    for table, options, message in DISAGREEMENTS:
        with pytest.raises(ew.InputError, match=message):
            run(table, **options)
    assert (list(state.parent.iterdir()), state.read_bytes()) == ([state], before)
    run(NEXT.rename({"y": "Y"}), rule="Auto", loss="square", delay=0, time="Time", pool=False)


def test_an_outcome_that_the_loss_refuses_is_not_kept_for_later(run):
    run(unknown(TABLE[:3]), loss="percentage")
    with pytest.raises(ew.InputError, match="row 1, column 'y'"):
        run(pl.DataFrame({"time": TABLE["time"][:2], "y": [5.0, 0.0]}))
    assert run(TABLE[:4]).forecasts["combined"].null_count() == 0


def test_rows_that_cannot_be_recognised_again_are_refused(run):
    with pytest.raises(ew.InputError, match="--state needs a time"):
        run(TABLE.drop("time"))
    matches = samples.classes().table[:3]
    run(unknown(matches))
    with pytest.raises(ew.InputError, match="whose outcome this is"):
        run(matches[:1, ["time", "y"]])


def test_the_state_is_saved_only_once_the_forecasts_are_delivered(run, state):
    def fail(result):
        raise OSError(result.forecasts.height)

    with pytest.raises(OSError, match="120"):
        run(TABLE, deliver=fail)
    assert not any(state.parent.iterdir())


KILLED = """
import os, signal
from expweights.cli import main
calls, replace = [], os.replace
def dying(*paths):
    if calls.append(paths) or len(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(*paths)
os.replace = dying
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
def test_the_command_killed_between_its_output_and_its_state_is_mended_by_a_rerun(run, state):
    def command(*start):
        arguments = "combine today.csv --state load.state --out out.csv --report page.html"
        words = arguments.split()[: -2 if "-c" in start else None]
        return subprocess.run([sys.executable, *start, *words], cwd=folder, check=False).returncode

    folder, expected = state.parent, ew.combine(TABLE).forecasts[100:]["combined"]
    run(TABLE[:100])
    before = state.read_bytes()
    TABLE[100:].write_csv(folder / "today.csv")
    assert command("-c", KILLED) == -signal.SIGKILL
    assert state.read_bytes() == before
    written = (folder / "out.csv").read_bytes()
    assert command("-m", "expweights") == 0
    assert ((folder / "out.csv").read_bytes(), state.read_bytes() != before) == (written, True)
    np.testing.assert_allclose(pl.read_csv(written)["combined"], expected, rtol=1e-9)
    assert not any(folder.glob(".*"))


def test_a_series_may_have_more_than_ten_id_columns(run):
    table = samples.wide_table(series=3, days=20).sort("time")
    ids = {f"level {at}": pl.col("unique_id") + f"-{at}" for at in range(11)}
    table = table.with_columns(**ids).drop("unique_id")
    run(table.head(45), id=list(ids))
    expected = ew.combine(table, id=list(ids)).forecasts.tail(15)
    assert_frame_equal(run(table.tail(15)).forecasts, expected, rel_tol=1e-9)


def test_a_huge_and_nearly_empty_wide_log_is_refused_until_it_is_shortened(run, state, monkeypatch):
    table = samples.wide_table(series=4, days=62).fill_null(50.0)
    table = table.unpivot(index=["unique_id", "time", "y"], variable_name="model").sort("time")
    table = table.with_columns(pl.col("model") + pl.col("unique_id"))
    table = table.pivot("model", values="value")
    run(table[:-8])
    monkeypatch.setattr(window, "FREE_CELLS", 1000)
    monkeypatch.setattr(window, "MOST_CELLS_PER_VALUE", 2)
    saved = state.read_bytes()
    with pytest.raises(ew.InputError, match=r"12 forecasters for 244 rows.*--log-length"):
        run(table[-8:-4])
    assert state.read_bytes() == saved
    run(table[-8:-4], log_length=5)
    assert "gained 4 forecasts" in notes(run(table[-4:]))


def test_a_state_with_many_dropped_forecasters_prints_briefly(run, state):
    run(TABLE[:30].with_columns((pl.col("ets") + k / 99).alias(f"copy {k}") for k in range(200)))
    ew.State(state).drop("copy*")
    assert len(ew.State(state).show()["options"]["exclude"]) == 200
    assert len(str(ew.State(state))) < 1200
