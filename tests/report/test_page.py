"""The HTML page, the notebook display and the plot."""

import os
import shutil
import subprocess
from html.parser import HTMLParser
from io import BytesIO

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.image import imread

import expweights as ew
from expweights.report import curves
from expweights.report.words import printable
from tests.report.support import HOSTILE, MODELS, named, noisy_table, run_command
from tests.tables.samples import SAMPLES
from tests.tables.support import combine

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("error")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def page_of(result, folder):
    result.report(folder / "report.html")
    assert (folder / "report.html").stat().st_size < 500_000
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def hostile_result():
    table = noisy_table(series=2, rows=30, models=HOSTILE)
    names = pl.col("unique_id").replace({"s0": "</td><img src=x>", "s1": "$a$"})
    return combine(table.with_columns(names), name="<b>$us$</b>")


@pytest.mark.parametrize(
    ("layout", "section"),
    [("long", "lost most"), ("nixtla", "Coverage"), ("hub", "Coverage"), ("odds", "Calibration")],
)
def test_the_page_opens_with_the_verdict_and_needs_nothing_else(layout, section, tmp_path):
    sample = SAMPLES[layout]()
    result = combine(sample.table, **sample.options)
    page = page_of(result, tmp_path)
    headline = result.summary["verdict"]["headline"]
    parts = [headline, "against outcomes", "Weights over", "Cumulative loss", "Regret and", section]
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    assert all(link.startswith("#") for link in page.links)


@pytest.mark.parametrize(
    "table",
    [
        noisy_table().with_columns(y=pl.lit(None, pl.Float64)),
        pl.DataFrame({"y": [1.0], "only": [2.0]}),
        pl.DataFrame({"y": [0.0] * 5, "a": [0.0] * 5, "b": [0.0, 0.0, None, 1e100, 0.0]}),
        noisy_table(rows=30, models=[f"m{k}" for k in range(300)]),
        noisy_table(series=10_000, rows=4),
    ],
    ids=["no outcome", "one row", "zeros and a giant", "300 forecasters", "10,000 series"],
)
def test_odd_and_large_tables_give_a_small_page(table, tmp_path):
    page = page_of(combine(table), tmp_path)
    assert "Weights over time" in page.text
    assert page.tags.count("tr") < 50
    assert "nan" not in page.text.split()


def test_names_stay_text(tmp_path):
    result = hostile_result()
    for page in (page_of(result, tmp_path), Page(result._repr_html_())):
        assert not {"script", "img", "b"} & set(page.tags)
        assert all(printable(name) in page.text for name in HOSTILE)
        assert not {"\x07", "\x1b", "\u202e"} & set(page.text)
    # In the two charts that name it, the table and the verdict, and never as a formula.
    assert page_of(result, tmp_path).text.count("<b>$us$</b>") == 4


def test_the_plot_draws_what_the_scores_say():
    result = hostile_result()
    figure = result.plot()
    with pytest.warns(UserWarning, match="Glyph"):  # Matplotlib's own font has no Chinese.
        figure.savefig(BytesIO())
    axes = {axes.get_title("left"): axes for axes in figure.axes}
    ours, _, mean, median = (line.get_ydata()[-1] for line in axes["Cumulative loss"].lines)
    for total, name in ((ours, result.run.name), (mean, "mean"), (median, "median")):
        assert total == pytest.approx(named(result)[name]["loss"] * named(result)[name]["rows"])
    assert len(axes["Weights over time"].get_legend().texts) == len(HOSTILE)
    pyplot.close(figure)


def test_weights_over_time_average_those_used(monkeypatch):
    result = combine(noisy_table(series=4, rows=30))
    used = result.weights.drop("unique_id").group_by("time").mean().sort("time")
    _, lines, _ = result._curves().weights
    assert all(lines[k] == pytest.approx(used[name].to_numpy()) for k, name in enumerate(MODELS))
    monkeypatch.setattr(curves, "MOST_WEIGHTS", 100)
    _, lines, _ = result._curves().weights
    each = result.weights["arima"].to_numpy().reshape(4, 30)
    assert np.isclose(each, lines[0]).all(axis=1).sum() == 1
    monkeypatch.setattr(curves, "MOST_WEIGHTS", 10)
    monkeypatch.setattr(curves, "MOST_OF_ONE_GROUP", 60)
    times, lines, _ = result._curves().weights
    assert times.tolist() == list(range(20))
    assert np.isclose(each[:, :20], lines[0]).all(axis=1).sum() == 1


def test_a_resumed_run_shows_the_weights_that_it_used(tmp_path, monkeypatch):
    monkeypatch.setattr(curves, "MOST_WEIGHT_POINTS", 200)  # So that no point averages two rows.
    table = noisy_table(rows=200)
    combine(table.head(190), state=tmp_path / "state")
    _, lines, _ = combine(table.tail(10), state=tmp_path / "state")._curves().weights
    assert lines[0][-10:] == pytest.approx(combine(table).weights["arima"].to_numpy()[-10:])


def test_calibration_counts_the_outcomes_below_each_quantile():
    result = combine(SAMPLES["nixtla"]().table)
    levels, below = result._curves().calibration()
    frame = result.forecasts
    assert levels[0] == pytest.approx([0.025, 0.1, 0.9, 0.975])
    assert below[0, 2] == pytest.approx((frame["y"] < frame["combined-hi-80"]).mean())


def test_the_command_writes_a_page_only_for_good_input(tmp_path):
    table, page = tmp_path / "in.csv", tmp_path / "page.html"
    noisy_table().write_csv(table)
    run_command("combine", table, "--rule", "squint", "--report", page)
    written = page.read_bytes()
    assert written.startswith(b"<!DOCTYPE html>")
    for options, message in [
        (("--report", page, "--target", "absent"), "absent"),
        (("--report", table), "End its name with .html"),
        (("--report", tmp_path / "absent" / "page.html", "--out", tmp_path / "out.csv"), "folder"),
    ]:
        with pytest.raises(ew.InputError, match=message):
            run_command("combine", table, "--rule", "squint", *options)
    assert page.read_bytes() == written
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "page.html"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
def test_a_browser_shows_the_page(tmp_path):
    hostile_result().report(tmp_path / "page.html")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync window-size=1100,1400 dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    places = f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}"
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), *places]
    shown = subprocess.run(
        [*command, (tmp_path / "page.html").as_uri()], capture_output=True, check=True, timeout=120
    )
    page = Page(shown.stdout.decode())
    assert page.tags.count("svg") == 5
    assert not {"script", "img", "b"} & set(page.tags)
    pixels = imread(tmp_path / "page.png")
    assert np.mean(pixels[..., 2] - pixels[..., 0] > 0.3) > 0.01  # The charts' blue.


def test_many_benchmarks_and_targets_leave_the_text_and_the_page_short():
    models = [*MODELS, *(f"rival {k:02}" for k in range(40))]
    table = noisy_table(series=23, rows=12, models=models).rename({"unique_id": "target"})
    result = ew.combine(table, id="target", benchmark="rival*")
    assert (len(result.summary["benchmarks"]), len(result.summary["targets"])) == (40, 23)
    for text in (str(result), Page(result._repr_html_()).text):
        text = " ".join(text.split())
        assert "Not shown: 30 more benchmarks" in text
        assert "Not shown: 3 more targets" in text
        assert text.count("rival 09") > 0 == text.count("rival 10")
