"""The summary as text for a terminal. The HTML page reuses its sentences."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from textwrap import wrap
from typing import Any

from ..tables.table import counted, listing
from .measures import COMPARED, usual_intervals
from .scores import JsonDict
from .words import aligned, change, loss_label, multiple, number, percent, printable

WIDTH, NAME_WIDTH = 100, 44
MOST_LISTED, MOST_NAMED = 20, 100
MOST_BENCHMARKS, MOST_TARGETS = 10, 20

MOST_LABELS, LARGEST_LABELS = 24, 5
"""Of more labels than the first number, the terminal shows the second: those with the most loss."""

ERROR_HEADINGS = ["MAE", "RMSE", "bias", "WAPE"]
MIXED_TARGETS = (
    "Totals follow the target with the largest numbers, so each is also judged by itself."
)
BANDS = "Around the combined forecast"
BAND_GUARANTEE = (
    "A miss is an outcome outside the interval, or above the quantile. Guarantee: the misses had to "
    "fall in the certified range, even for outcomes chosen to defeat them. The score is the interval "
    "score, or a quantile's pinball loss; lower is better."
)


def summary_text(summary: JsonDict) -> str:
    intervals, name = summary["intervals"], summary["name"]
    sections = [
        [summary["timing"], *(f"Note: {note}" for note in notes(summary))],
        [summary["verdict"]["headline"], *wrapped(*verdict_sentences(summary))],
        wrapped(*benchmark_sentences(summary)),
        _score_lines(summary),
        *_detail_sections(summary, name),
    ]
    for target in summary["targets"][:MOST_TARGETS]:
        sections += [
            wrapped(f"Target {printable(target['target'], 60)}. {target['verdict']['headline']}")
            + wrapped(*verdict_sentences(target), *benchmark_sentences(target)),
            *_detail_sections(target, name),
        ]
    sections.append(omitted(summary["targets"], MOST_TARGETS, "target"))
    sections.append(wrapped(*regret_sentences(summary)))
    if intervals and intervals["scored_rows"]:
        sections += [
            wrapped(f"Intervals. {intervals['verdict']['text']}"),
            wrapped(*benchmark_sentences(intervals)),
            aligned(measure_table(intervals, name)),
            wrapped(*regret_sentences(intervals)),
        ]
    if summary["bands"]:
        sections.append([BANDS + ":", *aligned(band_table(summary)), *wrapped(BAND_GUARANTEE)])
    details = (f"{term}: {text}" for term, text in table_details(summary))
    return paragraphs([*sections, wrapped(*details, indent="  ")])


def _detail_sections(section: JsonDict, name: str) -> list[list[str]]:
    tables = [breakdown_table(section, one, MOST_LABELS) for one in section["breakdowns"]]
    measures = aligned(measure_table(section, name))
    return [measures, *([f"{title}:", *aligned(table)] for title, table in tables)]


def paragraphs(sections: list[list[str]]) -> str:
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def wrapped(*texts: str, indent: str = "") -> list[str]:
    return [
        line
        for text in texts
        for line in wrap(printable(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)
    ]


def notes(summary: JsonDict) -> list[str]:
    def case(found: JsonDict) -> str:
        span = " to ".join(dict.fromkeys(f"{found[end]:g}" for end in ("lowest", "highest")))
        return f"{listing([found['forecaster']])} in {counted(found['rows'], 'row')} ({span})"

    sentences = []
    for section, kind in ((summary, "forecasts"), (summary["intervals"], "intervals")):
        if absurd := section and section["absurd"]:
            more = f" and {len(absurd) - MOST_LISTED:,} more" if len(absurd) > MOST_LISTED else ""
            cases = ", ".join(map(case, absurd[:MOST_LISTED]))
            sentences.append(
                f"Absurd {kind} were set aside, and left out of the scores: {cases}{more}."
            )
    return sentences + list(summary["notes"])


def verdict_sentences(section: JsonDict) -> list[str]:
    mixed = [MIXED_TARGETS] if section.get("targets") else []
    return [section["verdict"]["text"], *_series_sentences(section["series"]), *mixed]


def benchmark_sentences(section: JsonDict) -> list[str]:
    texts = [benchmark["text"] for benchmark in section["benchmarks"]]
    return texts[:MOST_BENCHMARKS] + omitted(texts, MOST_BENCHMARKS, "benchmark")


def omitted(entries: list[Any], most: int, noun: str) -> list[str]:
    """A sentence on the entries beyond the first `most`, if there are any."""
    rest = len(entries) - most
    return [f"Not shown: {counted(rest, 'more ' + noun)}. --json has them all."] if rest > 0 else []


def _series_sentences(series: JsonDict | None) -> list[str]:
    if not series or series["count"] == 1:
        return []
    text = (
        f"It beat the plain mean in {series['better']:,} of {series['count']:,} series, and lost "
        f"in {series['worse']:,}."
    )
    if (typical := series["typical_relative_to_mean"]) is not None:
        text += f" A typical series' loss is {change(typical)} the mean's (geometric mean)."
    return [text]


def listed_scores(summary: JsonDict) -> tuple[list[JsonDict], int]:
    """The scores to show and the number omitted. A long list keeps the best and the most weighted."""
    weights = summary["next_weights"]
    ranked = [row["name"] for row in summary["scores"] if row["kind"] == "forecaster"]
    kept = set(ranked)
    if len(ranked) > MOST_LISTED:
        by_weight = sorted(ranked, key=lambda name: -abs(weights[name] or 0.0))
        kept = {*ranked[: MOST_LISTED // 2], *by_weight[: MOST_LISTED // 4]}
    benchmarks = [row["name"] for row in summary["scores"] if row["kind"] == "benchmark"]
    hidden = set(benchmarks[MOST_BENCHMARKS:])
    rows = [
        row
        for row in summary["scores"]
        if (row["name"] in kept if row["kind"] == "forecaster" else summary["scored_rows"])
        and not (row["kind"] == "benchmark" and row["name"] in hidden)
    ]
    return rows, len(ranked) - len(kept)


def has_errors(section: JsonDict) -> bool:
    """Whether MAE and its kin are shown. They suit point forecasts in one unit."""
    return not (section.keys() & {"quantiles", "probabilities"} or section.get("targets"))


def _error_cells(row: JsonDict) -> list[str]:
    wape = row["wape"]
    share = percent(wape, 1) if wape is None or wape < 100 else f"{number(100 * wape)}%"
    return [number(row["mae"]), number(row["rmse"]), number(row["bias"]), share]


def score_table(summary: JsonDict, rows: list[JsonDict]) -> list[list[str]]:
    """The headings, and the cells of each row of scores: its name and kind, and then figures."""
    losses = [] if summary["targets"] else [loss_label(summary["loss"])]
    errors = ERROR_HEADINGS if has_errors(summary) else []
    table = [["", "", *losses, "vs mean", *errors, "rows", "weight*"]]
    for row in rows:
        is_forecaster = row["kind"] == "forecaster"
        table.append(
            [
                printable(row["name"], NAME_WIDTH),
                summary["rule"] if row["kind"] == "combined" else row["kind"],
                *([number(row["loss"])] if losses else []),
                multiple(row["relative_to_mean"]),
                *(_error_cells(row) if errors else []),
                f"{row['rows']:,}",
                multiple(summary["next_weights"][row["name"]]) if is_forecaster else "",
            ]
        )
    return table


def _score_lines(summary: JsonDict) -> list[str]:
    rows, rest = listed_scores(summary)
    more = [f"{rest:,} more forecasters are in --json and result.scores."] if rest else []
    remarks = wrapped(weight_sentence(summary), *more, *oracle_sentences(summary))
    return aligned(score_table(summary, rows), left=2) + remarks


def breakdown_table(
    section: JsonDict, breakdown: JsonDict, most: int | None = None
) -> tuple[str, list[list[str]]]:
    """A title, and our own scores for each label under their headings."""
    rows, title = breakdown["scores"], f"By {printable(breakdown['by'], NAME_WIDTH)}"
    if most is not None and breakdown["count"] > most:
        rows = sorted(rows, key=lambda row: -(row["loss"] or 0.0) * row["rows"])[:LARGEST_LABELS]
    if breakdown["omitted"] or len(rows) < len(breakdown["scores"]):
        title += f", the {len(rows)} of {breakdown['count']:,} with the most loss"

    def cells(row: JsonDict) -> list[tuple[str, str]]:
        loss = (
            ("WIS", "wis") if row.get("wis") is not None else (loss_label(section["loss"]), "loss")
        )
        benchmarks = list(row["relative_to_benchmarks"].items())[:MOST_BENCHMARKS]
        return [
            ("", printable(str(row["label"]), NAME_WIDTH)),
            (loss[0], number(row[loss[1]])),
            ("vs mean", multiple(row["relative_to_mean"])),
            *((f"vs {printable(name, 24)}", multiple(relative)) for name, relative in benchmarks),
            *(zip(ERROR_HEADINGS, _error_cells(row), strict=True) if has_errors(section) else []),
            *((f"in {width}%", percent(held)) for width, held in row.get("coverage", {}).items()),
            ("rows", f"{row['rows']:,}"),
        ]

    table = [cells(row) for row in rows]
    return title, [[heading for heading, _ in table[0]], *([c for _, c in row] for row in table)]


def oracle_sentences(summary: JsonDict) -> list[str]:
    if not summary["scored_rows"]:
        return []
    each = "group" if "by" in summary["columns"] else "series"
    groups = f", afresh for each {each}" if summary["split_series"] > 1 else ""
    text = f"Oracles are chosen with all the outcomes known{groups}, and have no offset."
    answered = [row["rows"] for row in summary["scores"] if row["kind"] == "forecaster"]
    if 2 * min(answered) < max(answered):
        text += ' To be "best", a forecaster must answer half as often as the most diligent.'
    if sample := summary.get("oracle_sample"):
        text += (
            f" Oracles saw a sample of {sample['rows']:,} rows, on which our "
            f"loss is {multiple(sample['relative_to_mean'])} of the mean's."
        )
    return [text]


def weight_sentence(summary: JsonDict) -> str:
    has_outputs = "quantiles" in summary or summary.get("probabilities", {}).get("classes")
    averaged = " These are averages." if summary["split_series"] > 1 or has_outputs else ""
    return f"* {summary['next_weights_meaning']}{averaged}"


def measure_table(section: JsonDict, name: str) -> list[list[str]]:
    """The headings, and a row for each measure of quantiles or probabilities. It may be empty."""
    measures: list[tuple[str, JsonDict, Callable[[float | None], str]]] = []
    share = partial(percent, digits=1)
    if quantiles := section.get("quantiles"):
        if score := quantiles["weighted_interval_score"]:
            measures.append(("weighted interval score", score, number))
            measures.append(
                ("ours over that, on shared rows", quantiles["ours_relative"], multiple)
            )
        coverage = {shares["interval"]: shares for shares in quantiles["coverage"]}
        measures += [
            (f"coverage of the {100 * width:g}% interval", coverage[width], share)
            for width in usual_intervals([*coverage])
        ]
    if probabilities := section.get("probabilities"):
        measures += [
            ("Brier score", probabilities["brier_score"], number),
            ("log loss", probabilities["log_loss"], number),
            ("likeliest class right", probabilities["accuracy"], share),
        ]
    if not measures:
        return []
    benchmarks = list(measures[0][1].get("benchmarks", ()))[:MOST_BENCHMARKS]
    table = [["", *(printable(n, NAME_WIDTH) for n in (name, "mean", "median", *benchmarks))]]
    for label, of, show in measures:
        values = [of[rival] for rival in COMPARED] + [of["benchmarks"][b] for b in benchmarks]
        table.append([label, *map(show, values)])
    return table


def band_table(summary: JsonDict) -> list[list[str]]:
    """The headings, and a row for each interval and quantile that was asked for."""
    table = [["", "coverage", "width", "score", "misses", "promised", "certified range"]]
    for band in summary["bands"]:
        interval = band["interval"]
        table.append(
            [
                f"{interval:g}% interval" if interval else f"{100 * band['quantile']:g}% quantile",
                percent(band["coverage"], 1),
                number(band["width"]) if interval else "",
                number(band["interval_score" if interval else "pinball_loss"]),
                f"{band['misses']:,} of {band['rows']:,}",
                f"{band['promised']:,.1f}",
                f"{band['fewest']:,} to {band['most']:,}",
            ]
        )
    return table


def regret_sentences(section: JsonDict) -> list[str]:
    """The certificate and the regret: first for a row, then as the totals that are proven."""
    if not (certificate := section["certificate"]):
        return []
    rival, regret = printable(certificate["against"], 60), certificate["regret_per_row"]
    loss = loss_label(section["loss"])
    gap = f"{number(regret and abs(regret))} a row {'above' if (regret or 0) > 0 else 'below'}"
    totals = f"regret {number(certificate['regret'])}"
    if certificate["bound"] is None:
        text = (
            f"There is no certificate: {certificate['why_none']}. Our {loss} came out {gap} that "
            f"of {rival}"
        )
    else:
        share = ""
        if (relative := certificate["bound_relative"]) is not None:
            size = f"{number(relative)} times" if relative >= 3 else f"{percent(relative, 1)} of"
            share = f", which is {size} that forecaster's loss"
        text = (
            f"Guarantee: on this table, our {loss} could not have been above that of {rival} by "
            f"more than {number(certificate['bound_per_row'])} a row{share}. It came out {gap}"
        )
        totals += f", certificate {number(certificate['bound'])}"
    if any(found["forecaster"] == certificate["against"] for found in section["absurd"]):
        text += ", counting its absurd forecasts"
    text += f" (in total: {totals})."
    if certificate["scaled"]:
        text += " These are scaled units: a pool divides each series' loss by its typical size."
    return [text]


def table_details(summary: JsonDict) -> list[tuple[str, str]]:
    """Describe the table, the roles of its columns and the forecasters."""
    names = summary["forecasters"]
    read = (
        f"{summary['source']} ({summary['layout']}), {counted(summary['rows'], 'row')}, of which "
        f"{summary['scored_rows']:,} scored"
    )
    return [
        ("Table", read + (", series pooled" if summary["pooled"] else "")),
        ("Columns", "; ".join(f"{k} {listing(v)}" for k, v in summary["columns"].items()) or "-"),
        (
            f"Forecasters ({len(names):,})",
            listing(names, MOST_NAMED if len(names) < MOST_NAMED else 30),
        ),
    ]
