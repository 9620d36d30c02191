import json
import sys

import numpy as np
import polars as pl
import pytest

import expweights as ew
from expweights.cli import main
from tests.hubs.support import (
    LAST,
    ROUNDS,
    assert_accepted,
    first_task,
    model_output,
    oracle_output,
    saturday,
    submitted_rows,
    tasks_json,
    time_series,
    write_hub,
)
from tests.tables.samples import wide_table
from tests.tables.support import RULE, combine

TABLE, TRUTH = model_output(), time_series()
FRACTIONS = TRUTH.with_columns(pl.col("observation") + 0.25)
HUB_TYPES = {
    "reference_date": pl.Date,
    "target": pl.String,
    "horizon": pl.Int32,
    "location": pl.String,
    "target_end_date": pl.Date,
    "output_type": pl.String,
    "output_type_id": pl.Float64,
    "value": pl.Float64,
}


def run(hub, truth=TRUTH, **options):
    return combine(hub, truth=truth, **{"name": "team-mix"} | options)


def values(rows):
    return np.array([float(row["value"]) for row in rows])


def latest(result):
    return result.forecasts.filter(reference_date=LAST)["value"].to_numpy()


def test_the_command_goes_from_the_folder_to_a_file_that_the_hub_accepts(tmp_path, monkeypatch):
    kinds = "quantile", "pmf"
    write_hub(tmp_path / "hub", model_output(*kinds, "sample"), tasks_json(*kinds))
    monkeypatch.chdir(tmp_path)
    TRUTH.write_csv("truth.csv")
    arguments = (
        f"expweights combine hub --rule {RULE} --truth truth.csv --where target=hosp --exclude hub-* "
        "--benchmark hub-ensemble --name team-mix --submission new/folder --out all.parquet"
    )
    monkeypatch.setattr(sys, "argv", arguments.split())
    with pytest.raises(SystemExit) as ended:
        main()
    assert ended.value.code == 0
    (path,) = (tmp_path / "new/folder").iterdir()
    assert path.name == "2024-12-21-team-mix.csv"
    rows = assert_accepted(path, tasks_json(*kinds))
    out = pl.read_parquet("all.parquet")
    assert out.schema == {"model_id": pl.String, **HUB_TYPES, "output_type_id": pl.String}
    expected = out.filter(reference_date=LAST)["value"]
    assert [row["value"] for row in rows] == [str(round(value)) for value in expected]


@pytest.mark.parametrize("ending", ["parquet", "arrow"])
@pytest.mark.parametrize("value_type", ["double", "integer"])
def test_a_binary_file_has_the_hubs_types(tmp_path, ending, value_type):
    tasks = tasks_json()
    first_task(tasks)["output_type"]["quantile"]["value"]["type"] = value_type
    path = run(write_hub(tmp_path, TABLE, tasks, file_format=[ending]), FRACTIONS).submission(
        tmp_path
    )
    assert path.suffix == f".{ending}"
    assert_accepted(path, tasks)
    found = (pl.read_parquet if ending == "parquet" else pl.read_ipc)(path)
    assert found.schema == HUB_TYPES | {
        "value": pl.Int32 if value_type == "integer" else pl.Float64
    }


@pytest.mark.parametrize(
    ("kind", "units", "truth", "is_whole"),
    [
        ("quantile", "", TRUTH, True),
        ("quantile", "", FRACTIONS, False),
        ("quantile", "count", FRACTIONS, True),
        ("quantile", "count per 100,000", TRUTH, False),
        ("median", "count", TRUTH, True),
        ("mean", "count", TRUTH, False),
    ],
)
def test_quantiles_of_counts_are_whole(tmp_path, kind, units, truth, is_whole):
    tasks = tasks_json(kind)
    first_task(tasks)["target_metadata"][0]["target_units"] = units
    result = run(write_hub(tmp_path, model_output(kind), tasks), truth)
    found = values(assert_accepted(result.submission(tmp_path), tasks))
    np.testing.assert_array_equal(found, latest(result).round() if is_whole else latest(result))


def test_values_stay_within_the_hubs_limits(tmp_path):
    tasks = tasks_json()
    first_task(tasks)["output_type"]["quantile"]["value"] |= {"minimum": 110.5, "maximum": 210.5}
    path = run(write_hub(tmp_path, TABLE, tasks)).submission(tmp_path)
    found = values(assert_accepted(path, tasks))
    assert (found.min(), found.max()) == (111, 210)


def test_a_named_round_keeps_its_id(tmp_path):
    tasks = {"rounds": []}
    for week in range(ROUNDS):
        (entry,) = tasks_json()["rounds"]
        entry["model_tasks"][0]["task_ids"]["reference_date"]["optional"] = [str(saturday(week))]
        named = {
            "round_id_from_variable": False,
            "round_id": f"r{week}",
            "file_format": ["parquet"],
        }
        tasks["rounds"].append(entry | named)
    write_hub(tmp_path, TABLE, tasks, round_id="r{}".format)
    for hub in (tmp_path, TABLE):
        path = run(hub).submission(tmp_path / "out")
        assert path.name == "r11-team-mix.parquet"
        assert_accepted(path, tasks)


def test_a_date_that_was_computed_is_not_submitted(tmp_path):
    tasks = tasks_json()
    del first_task(tasks)["task_ids"]["target_end_date"]
    result = run(write_hub(tmp_path, TABLE.drop("target_end_date"), tasks))
    assert len(assert_accepted(result.submission(tmp_path), tasks)) == 12


def test_a_data_frame_takes_the_configuration_of_the_folder_that_it_is_written_to(tmp_path):
    tasks = tasks_json()
    write_hub(tmp_path / "hub", TABLE, tasks, file_format=["parquet"])
    table = TABLE.filter(location="01").cast({"location": int, "output_type_id": float}).to_pandas()
    path = run(table).submission(tmp_path / "hub/model-output/team-mix")
    assert pl.read_parquet(path).schema == HUB_TYPES
    assert_accepted(path, tasks)
    assert_accepted(run(TABLE.to_pandas()).submission(tmp_path / "elsewhere"), tasks)


def test_runs_for_several_output_types_share_one_file(tmp_path):
    kinds = "quantile", "mean", "pmf"
    write_hub(tmp_path, model_output(*kinds), tasks_json(*kinds))
    for kind in (*kinds, "quantile"):
        rule = "mean" if kind == "quantile" and (tmp_path / "out").exists() else RULE
        result = run(tmp_path, oracle_output(), where={"output_type": kind}, rule=rule)
        path = result.submission(tmp_path / "out")
    rows = assert_accepted(path, tasks_json(*kinds))
    assert len(rows) == 12 + 4 + 12
    np.testing.assert_array_equal(values(rows[:12]), latest(result).round())


def test_a_required_median_is_the_middle_quantile(tmp_path):
    tasks = tasks_json("quantile", "median")
    first_task(tasks)["output_type"]["median"]["is_required"] = True
    rows = assert_accepted(run(write_hub(tmp_path, TABLE, tasks)).submission(tmp_path), tasks)
    medians = [row for row in rows if row["output_type"] == "median"]
    middles = [row for row in rows if row["output_type_id"] == "0.5"]
    assert values(medians).tolist() == values(middles).tolist() != []


def required(name, *values):
    return lambda task: task["task_ids"][name].update(required=list(values))


def allowed(name, *values):
    return lambda task: task["task_ids"][name].update(optional=list(values))


def levels(*values):
    return lambda task: task["output_type"]["quantile"]["output_type_id"].update(required=values)


def with_mean(**spec):
    return lambda task: task["output_type"].update(mean=spec)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (allowed("location", "US"), "'location' cannot be '01'"),
        (allowed("horizon", 0), "'horizon' cannot be '1'"),
        (allowed("reference_date", "2024-10-05"), "no round with reference_date '2024-12-21'"),
        (required("location", "72"), "location '72'"),
        (required("horizon", 0, 1, 2), "horizon '2'"),
        (levels(0.1, 0.5), "output_type_id '0.9'"),
        (levels(0.1, 0.5, 0.9, 0.99), "output_type_id '0.99'"),
        (with_mean(is_required=True), "output_type 'mean'"),
        (with_mean(output_type_id={"required": ["NA"]}), "output_type 'mean'"),
        (lambda task: task["task_ids"].update(age={"optional": ["0-4"]}), "asks for 'age'"),
    ],
)
def test_what_the_hub_would_refuse_is_not_written(tmp_path, change, words):
    tasks = tasks_json()
    change(first_task(tasks))
    result = run(write_hub(tmp_path, TABLE, tasks))
    earlier = tmp_path / f"{LAST}-team-mix.csv"
    with pytest.raises(ew.InputError, match=words):
        result.submission(tmp_path)
    assert not earlier.exists()
    earlier.write_text("yesterday")
    with pytest.raises(ew.InputError):
        result.submission(tmp_path)
    assert earlier.read_text() == "yesterday"


@pytest.mark.parametrize(
    "edit", [pl.lit("checked").alias("remark"), pl.lit("about 5").alias("value")]
)
def test_an_earlier_submission_whose_rows_cannot_be_kept_is_not_replaced(tmp_path, edit):
    result = run(write_hub(tmp_path, TABLE, tasks_json()))
    path = result.submission(tmp_path)
    pl.read_csv(path, infer_schema=False).with_columns(edit, target=pl.lit("peak")).write_csv(path)
    before = path.read_bytes()
    with pytest.raises(ew.InputError, match=path.name):
        result.submission(tmp_path)
    assert path.read_bytes() == before


def test_required_values_that_are_all_there_pass_and_a_required_target_does_not(tmp_path):
    tasks = tasks_json("quantile", "pmf")
    for task in tasks["rounds"][0]["model_tasks"]:
        required("horizon", 0, 1)(task)
        required("location", "US")(task)
    write_hub(tmp_path, TABLE, tasks)
    assert len(submitted_rows(run(tmp_path).submission(tmp_path))) == 12
    required("target", "change")(task)
    task["output_type"]["pmf"]["is_required"] = True
    (tmp_path / "hub-config/tasks.json").write_text(json.dumps(tasks))
    with pytest.raises(ew.InputError, match="requires 'pmf' for 'change'"):
        run(tmp_path).submission(tmp_path)


@pytest.mark.parametrize("name", [None, "mix", "a-b-c", "../a-b", "a b-c"])
def test_a_name_that_a_hub_would_refuse_is_refused(tmp_path, name):
    with pytest.raises(ew.InputError, match="--name"):
        run(TABLE, name=name).submission(tmp_path)
    assert not list(tmp_path.iterdir())


def test_only_a_hub_and_a_folder_make_a_submission(tmp_path):
    with pytest.raises(ew.InputError, match="this table is wide"):
        combine(wide_table()).submission(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(ew.InputError, match="another folder"):
        run(TABLE).submission(tmp_path / "file")


def test_flusight_accepts_the_submission_of_its_own_data(tmp_path, real_data):
    tasks = json.loads((real_data / "hub/flusight_tasks.json").read_text())
    table = pl.read_parquet(real_data / "hub/flusight_model_output.parquet")
    recent = table["reference_date"].unique().sort()[-3]
    table = table.filter(pl.col("reference_date") >= recent)
    table = table.with_columns(pl.col("reference_date").str.to_date())
    write_hub(tmp_path, table, tasks, file_format=["csv", "parquet"])
    result = run(
        tmp_path,
        real_data / "hub/target-hospital-admissions.csv",
        where={"target": "wk inc flu hosp"},
        exclude="FluSight-*",
        benchmark="FluSight-ensemble",
    )
    rows = assert_accepted(result.submission(tmp_path), tasks)
    assert len(rows) == 5 * 4 * 23
    assert all(row["value"].isdigit() for row in rows)
