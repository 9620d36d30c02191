import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from expweights.cli import main
from expweights.core.files import replacing
from expweights.pipeline import progress
from tests.tables.samples import hub, nixtla, wide_table
from tests.tables.support import RULE, combine


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `expweights combine` in a folder that holds in.csv; gives status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    wide_table().write_csv("in.csv")

    def run(arguments, name=f"combine --rule {RULE}"):
        monkeypatch.setattr(sys, "argv", f"expweights {name} {arguments}".split())
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_out_holds_the_forecasts_at_full_precision(command, ending):
    status, summary, _ = command(f"in.csv --out out.{ending}")
    result = combine("in.csv")
    assert (status, summary) == (0, f"{result}\n")
    assert result.run.timing in summary.splitlines()[0]
    found = getattr(pl, f"read_{ending}")(f"out.{ending}")
    assert_frame_equal(found, result.forecasts, check_exact=True)
    assert found["combined"].equals(combine(wide_table()).forecasts["combined"])


def test_out_is_plain_csv_whatever_the_input_was(command):
    Path("german.csv").write_text(wide_table().write_csv(separator=";").replace(".", ","))
    assert command("german.csv --out -")[1] == command("in.csv --out -")[1]


def test_a_pipe_carries_the_table_and_the_summary_goes_aside(command, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(wide_table().write_csv().encode()))
    )
    status, table, summary = command("- --out - --json")
    assert status == 0
    assert_frame_equal(pl.read_csv(table.encode()), combine("in.csv").forecasts)
    assert json.loads(summary[summary.index("{") :])


def test_apply_writes_the_future_table(command):
    history = nixtla().table
    future = history.filter(pl.col("cutoff") == pl.col("cutoff").max()).drop("y", "cutoff")
    history = history.filter(pl.col("ds") < future["ds"].min())
    history.write_parquet("history.parquet")
    future.write_parquet("future.parquet")
    assert command("history.parquet --apply future.parquet --out out.parquet")[0] == 0
    assert_frame_equal(pl.read_parquet("out.parquet"), combine(history).apply(future))


def test_apply_takes_a_file_for_each_tool_or_several_to_stack(command):
    table, past, future = wide_table(), {}, {}
    last = table.filter(pl.col("time") == pl.col("time").max())
    for name in ("ets", "gbm"):
        past[name], future[name] = f"{name}.csv", f"next_{name}.csv"
        table.select("unique_id", "time", "y", name).write_csv(past[name])
        last.select("unique_id", "time", name).write_csv(future[name])
    named = "ets=ets.csv gbm=gbm.csv --apply ets=next_ets.csv --apply gbm=next_gbm.csv"
    assert command(f"{named} --out out.parquet")[0] == 0
    assert_frame_equal(pl.read_parquet("out.parquet"), combine(past).apply(future))
    assert "would overwrite" in command(f"{named} --out next_ets.csv")[2]
    assert "a name of its own" in command(f"{named} --apply in.csv")[2]

    for at in range(2):
        last[at].drop("y").write_csv(f"{at}.csv")
    stacked = "in.csv --apply 0.csv --apply 1.csv --out"
    assert command(f"{stacked} out.parquet")[0] == 0
    assert_frame_equal(pl.read_parquet("out.parquet"), combine("in.csv").apply(["0.csv", "1.csv"]))
    assert "would overwrite" in command(f"{stacked} 0.csv")[2]
    assert command("in.csv --apply 0.csv --out 0.csv")[0] == 0


PLAIN = "time,y,ets,gbm\n2024-01-01,5,4,7\n2024-02-01,6,5,8\n2024-03-01,7,6,9\n"
SHEETS = {
    "months across": "model,2024-01,2024-02,2024-03\ny,5,6,7\nets,4,5,6\ngbm,7,8,9\n",
    "totals": f"{PLAIN}Total,18,15,24\n",
    "a footnote": f"{PLAIN}Source: finance\n",
    "a title": f"Sales plan\n{PLAIN}",
}


@pytest.mark.parametrize("name", SHEETS)
def test_out_does_not_replace_a_sheet_that_it_would_not_hold_in_full(command, name):
    sheet = Path("sheet.csv")
    sheet.write_text(f"\n{PLAIN}")
    assert command("sheet.csv --out sheet.csv")[0] == 0
    sheet.write_text(SHEETS[name])
    assert command("sheet.csv --out out.csv")[0] == 0
    for given in ("sheet.csv", "out.csv --apply sheet.csv"):
        status, _, error = command(f"{given} --out sheet.csv")
        assert (status, sheet.read_text()) == (2, SHEETS[name])
        assert "would overwrite" in error


@pytest.mark.parametrize("option", ["--out", "--weights"])
def test_an_input_is_not_overwritten_however_it_was_named(command, tmp_path, monkeypatch, option):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    Path("folder").mkdir()
    Path("folder/a.csv").write_text(PLAIN)
    for given in ("folder", "~/folder/a.csv --where y=5"):
        status, _, error = command(f"{given} {option} folder/a.csv")
        assert (status, Path("folder/a.csv").read_text()) == (2, PLAIN)
        assert "would overwrite" in error


def test_a_hubs_output_may_be_written_again_beside_its_inputs(command):
    Path("folder").mkdir()
    hub().table.write_csv("folder/models.csv")
    hub().options["truth"].write_csv("truth.csv")
    for _ in range(2):
        assert command("folder --truth truth.csv --out folder/ours.csv")[0] == 0


def test_weights_are_those_of_the_rows_that_are_written(command):
    wide_table().tail(2).drop("y").write_csv("future.csv")
    result = combine("in.csv")
    for more, expected in (
        ("", result.weights),
        ("--apply future.csv", result.apply("future.csv", True)[1]),
    ):
        assert command(f"in.csv --weights weights.parquet {more}")[0] == 0
        assert_frame_equal(pl.read_parquet("weights.parquet"), expected)


@pytest.mark.parametrize("out", ["in.csv", "out.csv"])
def test_out_keeps_the_forecasts_that_are_older_than_the_states_log(command, out):
    for _ in range(2):
        assert command(f"in.csv --state s --log-length 2 --out {out}")[0] == 0
    assert pl.read_csv(out)["combined"].equals(combine(wide_table()).forecasts["combined"])


def test_a_state_is_shown_and_changed_back(command):
    wide_table(days=30).write_csv("start.csv")
    wide_table(days=41).tail(1).drop("y").write_csv("future.csv")
    command("start.csv --state s")
    before = command("s", "state show")
    assert re.search(r"s1 +2024-01-06 +2024-02-04 +0 +0\.\d\d +arima 0\.", before[1])
    command("in.csv --state s --apply future.csv")
    assert json.loads(command("s --json", "state show")[1])["series"][1]["pending"] == 1
    assert command("s --models gbm --series s0", "state drop")[1] == "Dropped: 'gbm' and 's0'.\n"
    assert [command("s", "state undo")[0] for _ in range(3)] == [0, 0, 2]
    assert command("s", "state show") == before


def test_the_draft_of_a_killed_run_is_cleared_but_not_that_of_a_live_one(command):
    dead, live = (Path(f".out.csv.{process}.part") for process in (2**22 + 1, os.getppid()))
    dead.touch()
    live.touch()
    command("in.csv --out out.csv")
    assert (dead.exists(), live.exists()) == (False, os.name != "nt")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("bad.csv --out out.csv", "bad.csv, row 3, column 'a': 'x' is not a number"),
        ("zero.csv --loss percentage --out out.csv", "zero.csv, row 2, column 'y'"),
        ("in.csv --apply bad.csv --out out.csv", "bad.csv"),
        ("in.csv --loss pinball:90 --out out.csv", "90"),
        ("in.csv --rule best --out out.csv", "'best'"),
        ("in.csv --out out.ods", ".parquet"),
        ("in.csv --out nowhere/out.csv", "folder does not exist"),
        ("in.csv --weights in.csv", "would overwrite"),
        ("in.csv --where unique_id=s0 --out in.csv", "would overwrite"),
        ("in.csv --weights out.csv --out out.csv", "separate file"),
        ("in.csv --log-length 5", "Pass --state"),
        ("in.csv --state s --apply bad.csv", "bad.csv"),
        ("hub.csv --truth truth.csv --out hub.csv", "would overwrite"),
        ("hub.csv --truth truth.csv --out truth.csv", "would overwrite"),
    ],
)
def test_bad_input_gives_one_message_and_touches_nothing(command, tmp_path, arguments, words):
    (tmp_path / "bad.csv").write_text("time,y,a\n1,2,3\n2,2,x\n")
    (tmp_path / "zero.csv").write_text("time,y,a\n2,0,3\n1,2,1\n")
    (tmp_path / "out.csv").write_text("yesterday")
    hub().table.write_csv("hub.csv")
    hub().options["truth"].write_csv("truth.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, error = command(arguments)
    assert (status, out) == (2, "")
    (message,) = (line for line in error.splitlines() if not line.startswith("Compiling"))
    assert words in message
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("yesterday")

    def write_half():
        with replacing(path) as file:
            file.write(b"to")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["yesterday"]


def test_only_long_work_shows_progress(monkeypatch, capsys):
    progress.Progress(4)(1)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    progress.Progress(4)(1)
    assert "25%" in capsys.readouterr().err


def test_the_reference_lists_every_option(command):
    reference = (Path(__file__).parents[2] / "docs" / "tables.md").read_text(encoding="utf-8")
    options = set(
        re.findall(r"--[a-z-]+", command("--help")[1] + command("--help", "state drop")[1])
    ) - {"--help"}
    assert len(options) > 20
    assert options <= set(re.findall(r"--[a-z-]+", reference))


def imports_of(code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    ran = subprocess.run(
        [sys.executable, "-c", f"{report}\n{code}"], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    return set(ran.stdout.split())


def test_help_imports_nothing_heavy():
    found = imports_of("from expweights.cli import app; app(['combine', '--help'])")
    assert "--issued-at" in found
    assert not found & {"numpy", "numba", "polars"}


def test_pandas_needs_no_pyarrow():
    code = f"""
sys.modules["pyarrow"] = None
import expweights as ew, pandas as pd
frame = pd.DataFrame({{"unique_id": "a", "model": ["m", "n"], "value": [1, 3], "y": 2.5}})
result = ew.combine(frame.assign(time=pd.Timestamp("2024-01-31")), rule="{RULE}")
print(result.forecasts["value"][2], len(result.weights), len(result.next_weights))
"""
    assert "2.0" in imports_of(code)
