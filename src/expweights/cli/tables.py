"""The commands that read a table: `combine` and `compare`."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..core.errors import InputError
from .options import FILES, FILES_HELP, JSON, LOSS, PATH, TABLE, names, option, sources_of

if TYPE_CHECKING:
    from ..pipeline import Result
    from ..tables.options import Options
    from ..tables.table import Table

COMBINE_OPTIONS = [
    option("--out", "FILE", "Write the forecasts: .csv, .tsv, .parquet, .xlsx or -.", type=PATH),
    option("--rule", "NAME", "auto (the default), squint, mlpol, boa, mean, median, ..."),
    LOSS,
    option("--name", "NAME", "The name of the combined forecast."),
    names("--intervals", "PERCENTS", "Add intervals, like 80,95."),
    names("--quantiles", "LEVELS", "Add quantiles, like 0.1,0.5,0.9."),
    option("--bounds", "LOW,HIGH", "Keep all forecasts within these; one may be empty."),
    JSON,
    option("--report", "FILE.html", "Write a page with the verdict and charts.", type=PATH),
    option(
        "--apply",
        "[NAME=]FILE",
        "Then combine these new forecasts for --out. May be repeated.",
        type=PATH,
        multiple=True,
    ),
    option("--state", "FILE", "Go on from this file, if it exists, and save to it.", type=PATH),
    option("--log-length", "N", "The state can correct each series' last N issues.", type=int),
    option("--weights", "FILE", "Write the weights of each forecast in --out.", type=PATH),
    click.Option(["--long-weights"], is_flag=True, help="Give --weights a row for each forecast."),
    option("--submission", "DIR", "Write a hub's latest round, as the hub wants it.", type=PATH),
]
COMPARE_OPTIONS = [names("--rules", "NAMES", "Compare only these rules."), LOSS, JSON]


@click.command(params=[FILES, *COMBINE_OPTIONS, *TABLE], epilog=FILES_HELP)
def combine(
    files: Sequence[Path],
    apply: Sequence[Path],
    out: Path | None,
    weights: Path | None,
    report: Path | None,
    submission: Path | None,
    state: Path | None,
    as_json: bool,
    long_weights: bool,
    **keywords: Any,
) -> None:
    """Combine the forecasts in a table, and say whether it helped."""
    from .. import pipeline
    from ..tables.writing import check_destination, check_place, write_table

    given = sources_of(files)
    future = sources_of(apply) if apply else None
    if future is not None and out is None:
        out = Path("-")
    if long_weights and weights is None:
        raise InputError("--long-weights is a form of --weights. Pass --weights FILE too.")
    for destination in filter(None, (out, weights)):
        check_destination(destination)
    if report is not None:
        if report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{report}: --report writes a web page. End its name with .html.")
        check_place(report, "--report")
    if state is not None:
        check_place(state, "--state")
    for what, path in (("the state needs", state), ("the weights need", weights)):
        written = [each.resolve() for each in (out, report, state, weights) if each]
        if path is not None and written.count(path.resolve()) > 1:
            raise InputError(f"{path}: {what} a separate file. Choose another name.")

    def summary(result: pipeline.Result) -> str:
        return json.dumps(result.summary, indent=2) if as_json else str(result)

    def deliver(result: pipeline.Result) -> None:
        forecasts = result.forecasts
        if state is not None and out is not None:
            forecasts = result._output.forecasts(
                lambda: _earlier_output(out, result.layout.options)
            )
        summary(result)  # A failure in the summary must come before any file is written.
        sources = [*_paths(future or []), *_paths(given), keywords["truth"]]
        if out is not None:
            is_alone = (future or given) == sources[:1]
            holds_first = is_alone and _is_same(out, sources[0]) and _holds(result, out)
            _refuse_to_overwrite(out, "--out", sources[holds_first:], result)
        if weights is not None:
            _refuse_to_overwrite(weights, "--weights", sources, result)
        if submission is not None:
            result.submission(submission)
        if report is not None:
            result.report(report)
        result._forget_scores()
        if weights is not None:
            write_table(result.long_weights if long_weights else result.weights, weights)
        if out is not None:
            write_table(forecasts, out)

    result = pipeline.combine(
        given, apply=future, state=state, deliver=deliver, progress=True, **keywords
    )
    print(summary(result), file=sys.stderr if Path("-") in (out, weights) else sys.stdout)


@click.command(params=[FILES, *COMPARE_OPTIONS, *TABLE], epilog=FILES_HELP)
def compare(files: Sequence[Path], as_json: bool, **keywords: Any) -> None:
    """Rank every rule on a table, and test each against the plain mean."""
    from .. import pipeline

    comparison = pipeline.compare(sources_of(files), progress=True, **keywords)
    print(json.dumps(comparison.summary, indent=2) if as_json else comparison)


def _paths(sources: list[Path] | dict[str, Path]) -> list[Path]:
    return list(sources.values()) if isinstance(sources, dict) else sources


def _is_same(out: Path, path: Path | None) -> bool:
    if path is None or not (out.exists() and path.expanduser().exists()):
        return False
    return out.samefile(path.expanduser())


def _holds(result: "Result", path: Path) -> bool:
    """Whether the forecasts have all the rows and columns of the file that they were read from."""
    from ..tables.read.files import read_file

    layout = result.layout
    if not layout.keeps_rows or layout.options.where:
        return False
    saved = read_file(path)
    return not saved.lacks_rows and {*saved.columns} <= {*result.forecasts.columns}


def _is_earlier_output(path: Path, result: "Result") -> bool:
    """Whether a file has only our own rows of a hub, which no run takes for an input."""
    from ..tables.read.files import read_file

    table, layout = read_file(path), result.layout
    models = {
        name for column in table.named("model_id", "model") for name in table[column].unique()
    }
    return not layout.keeps_rows and models == {layout.combined_name}


def _refuse_to_overwrite(
    out: Path, option: str, inputs: list[Path | None], result: "Result"
) -> None:
    from ..tables.read.files import tables_in

    if not out.exists():
        return
    folders = [path.expanduser() for path in inputs if path and path.expanduser().is_dir()]
    is_in_folder = any(_is_same(out, file) for folder in folders for file in tables_in(folder))
    is_named = any(_is_same(out, path) for path in inputs)
    if is_named or (is_in_folder and not _is_earlier_output(out, result)):
        raise InputError(
            f"{out}: {option} would overwrite this input with a table that lacks some of its rows "
            "or columns. Choose another file."
        )


def _earlier_output(out: Path, read_as: "Options") -> "Table | None":
    """The table that `--out` is about to replace, if it can be read."""
    from ..tables.read.frames import InputFrame

    with suppress(InputError):
        if out.is_file():
            return InputFrame.of(out, read_as, "the output").table
    return None
