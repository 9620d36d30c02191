"""How forecasting tools name the bounds, quantiles and parameters that come with a forecast."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import digits

import numpy as np

from ...core.arrays import Floats
from ..table import Table, listing, matching, normalised

MEDIAN = "-q-50"
SEPARATOR, NUMBER, FRACTION = "[-_ .]", r"\d+(?:\.\d+)?", r"0?\.\d+"
MODEL = rf"(?:(?P<model>.*?){SEPARATOR}+)?"
# Columns that hold the point forecast of bounds and quantiles which name no model.
POINTS = ("mean", "predictions", "pred", "yhat", "prediction", "forecast", "point forecast")
# What tools call the series, the time and the outcome, besides Nixtla's names.
SERIES = ("item_id", "series_id", "series", "id")
TIMESTAMPS = ("timestamp", "datetime")
OUTCOMES = ("y", "target", "actual", "actuals", "observed", "truth")
# Where its forecast is one of these, a frame also has columns that are no forecasts at all.
COMPANIONS = {
    "yhat": re.compile(
        r"(trend|cap|floor|daily|weekly|monthly|yearly|holidays|(additive|multiplicative)_terms"
        r"|extra_regressors_(additive|multiplicative))(_lower|_upper)?"
    ),
    "pred": re.compile("fold"),
}
USUAL_PERCENTS = {2.5, 5, 10, 20, 25, 30, 40, 50, 60, 70, 75, 80, 90, 95, 97.5, 99}
# Quantiles may cross on a few rows. Separate forecasters cross on more.
ORDERED_SHARE = 0.9


@dataclass(frozen=True)
class Convention:
    """A pattern of names. Its groups say what a name means, and without a level it is set aside.

    `model` is the forecaster; `side` and `coverage` give an end of an interval, and `percent` or
    `fraction` a quantile; `median` and `centre` serve as the point forecast if there is none.
    """

    tools: str
    pattern: str
    # The tool's default, where the name does not state its interval's coverage.
    coverage: float | None = None
    # Whether a forecaster could have such a name too, so that the other columns must confirm it.
    is_ambiguous: bool = False

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.IGNORECASE)


SIDE = "(?P<side>lower|upper|lo|hi)"
PARAMETER = (
    "scale|df|logits|total_count|probs|log_mu|lambda|weight|beta_[lr]|spline_(?:knot|height)"
    "|quantile_knot|mu|sigma|sd|std|stdev|se|stderr|variance"
)
CONVENTIONS = (
    Convention("Nixtla, R", rf"{MODEL}{SIDE}{SEPARATOR}?(?P<coverage>[5-9]\d(?:\.\d+)?)%?"),
    Convention("Nixtla", rf"(?P<model>.+)[-_ ](?P<side>lo|hi)[-_ ](?P<coverage>{NUMBER})"),
    Convention("TimeGPT", rf"(?P<model>.+)-q-(?P<percent>{NUMBER})"),
    Convention("neuralforecast", rf"(?P<model>.+)_ql(?P<fraction>{FRACTION})"),
    Convention("Darts, skforecast", rf"{MODEL}(?:q|quantile)[-_ ]?(?P<fraction>{FRACTION})"),
    Convention("Prophet", rf"(?P<model>(?:.+{SEPARATOR})?yhat)_{SIDE}", coverage=80),
    Convention("skforecast", rf"{SIDE}_bound", coverage=90),
    Convention("AutoGluon, Chronos", rf"{MODEL}(?P<fraction>0\.\d+)", is_ambiguous=True),
    Convention("many", rf"{MODEL}[pq]_?(?P<percent>\d\d?(?:\.\d+)?)", is_ambiguous=True),
    Convention("many", rf"{MODEL}(?P<percent>\d\d?(?:\.\d+)?) ?%", is_ambiguous=True),
    Convention(
        "many",
        rf"{MODEL}(?:(?:ci|pi){SEPARATOR})?(?P<side>lower|upper|lwr|upr)(?:{SEPARATOR}?(?:bound|limit|ci))?",
        is_ambiguous=True,
    ),
    Convention("neuralforecast", r"(?P<model>.+)-(?P<median>median)", is_ambiguous=True),
    Convention(
        "neuralforecast, Darts", r"(?P<model>.*)(?P<centre>-loc|_mu|^mu)", is_ambiguous=True
    ),
    Convention("neuralforecast, Darts", rf"{MODEL}(?:{PARAMETER})(?:[-_]\d+)?", is_ambiguous=True),
)


@dataclass(frozen=True)
class _Reading:
    name: str
    convention: Convention
    groups: dict[str, str]

    @property
    def model(self) -> str:
        return self.groups.get("model", "")

    @property
    def suffix(self) -> str | None:
        groups = self.groups
        if "side" in groups:
            coverage = groups.get("coverage", self.convention.coverage)
            side = "lo" if groups["side"].lower().startswith("l") else "hi"
            return None if coverage is None else f"-{side}-{float(coverage):g}"
        return None if self.percent is None else f"-q-{self.percent:g}"

    @property
    def percent(self) -> float | None:
        if "fraction" in self.groups:
            return round(100 * float(self.groups["fraction"]), 8)
        return float(self.groups["percent"]) if "percent" in self.groups else None


def read_names(
    names: Sequence[str],
    values: Callable[[str], Floats] | None = None,
    forecasters: Collection[str] = (),
) -> dict[str, tuple[str, str]]:
    """Each name's forecaster and suffix. Parameters, and bounds of no known level, are left out.

    `values` gives a sample of a name's column. `forecasters` are known to be such, should their
    names be ambiguous.
    """
    readings = [reading for name in names if (reading := _read(name))]
    readings = [r for r in readings if not (r.convention.is_ambiguous and r.name in forecasters)]
    # Beside p101, the name p10 numbers a participant.
    numbered = {name.removesuffix("101") for name in names if name.endswith("101")}
    readings = [
        r for r in readings if not (r.convention.is_ambiguous and r.name.rstrip(digits) in numbered)
    ]
    families, spellings = defaultdict(list), defaultdict(list)
    for reading in readings:
        families[reading.model].append(reading)
    parsed = {name: (name, "") for name in names}
    for name in set(names) - {reading.name for reading in readings} if readings else ():
        spellings[normalised(name)].append(name)
    for written, family in families.items():
        wanted = (
            [written, *(f"{written}{end}" for end in ("_mean", "-mean"))] if written else POINTS
        )
        alike = (matching(name, spellings[normalised(name)]) for name in wanted)
        owner = next(map(min, filter(None, alike)), None)
        # Darts names its columns after the outcome.
        model = owner or {"": "forecast", "y": "Darts"}.get(written, written)
        family = [r for r in family if _is_confirmed(r, family, owner is not None, values)]
        has_point = owner is not None
        for reading in sorted(family, key=lambda r: "centre" not in r.groups):
            if reading.suffix is not None:
                parsed[reading.name] = (model, reading.suffix)
            elif not has_point and reading.groups.keys() & {"median", "centre"}:
                parsed[reading.name], has_point = (model, ""), True
            else:
                del parsed[reading.name]
    for point, companions in COMPANIONS.items():
        if point in parsed and (
            point != "yhat" or "additive_terms" in names or "trend_lower" in names
        ):
            parsed = {
                name: pair
                for name, pair in parsed.items()
                if name in forecasters
                or not (companions.fullmatch(name) or _is_component(name, names, values))
            }
    return _one_suffix_per_level(parsed)


def series_columns(table: Table) -> list[str]:
    """The columns that some tool would have named its series in. skforecast calls them levels."""
    levels = ("level",) if table.named("pred") else ()
    return table.named("unique_id") or table.named(*SERIES, *levels)


def level_of(suffix: str) -> float:
    """The quantile level of a suffix like "-lo-80" or "-q-10"."""
    _, kind, number = suffix.split("-", 2)
    percent = float(number)
    return round({"lo": 50 - percent / 2, "hi": 50 + percent / 2, "q": percent}[kind] / 100, 12)


def assumed_coverage(names: Iterable[str]) -> tuple[str, ...]:
    """A note for each tool whose bounds, among these, do not state their coverage."""
    assumed = defaultdict(list)
    for name in names:
        if (reading := _read(name)) and reading.convention.coverage:
            assumed[reading.convention].append(name)
    return tuple(
        f"Taken for an interval of {convention.coverage:g}%, as {convention.tools} gives by default: "
        f"{listing(found)}. For another level, name them like 'Model-lo-95' and 'Model-hi-95'."
        for convention, found in assumed.items()
    )


def _read(name: str) -> _Reading | None:
    for convention in CONVENTIONS:
        if match := convention.compiled.fullmatch(name):
            return _Reading(name, convention, {k: v for k, v in match.groupdict().items() if v})
    return None


def _is_confirmed(
    reading: _Reading,
    family: Sequence[_Reading],
    has_owner: bool,
    values: Callable[[str], Floats] | None,
) -> bool:
    """Whether the other names of one model, and their values, support a reading."""
    if not reading.convention.is_ambiguous:
        return True
    if "median" in reading.groups or "centre" in reading.groups:
        return len(family) > 1
    if reading.percent is None:
        return len(family) > 1 or (has_owner and bool(reading.model or "side" in reading.groups))
    by_percent = {r.percent or 0: r.name for r in family if r.convention is reading.convention}
    percents = sorted(by_percent)
    is_symmetric = len(by_percent) > 1 and np.allclose(np.add(percents, percents[::-1]), 100)
    if "fraction" in reading.groups and reading.model:
        # A model's setting is written in the same way, as in "ses_0.1".
        is_likely = is_symmetric and has_owner
    else:
        # So is an order, as in "ar_p5".
        is_likely = is_symmetric or (USUAL_PERCENTS.issuperset(percents) and percents != [5])
    if not is_likely or percents[0] == 0 or values is None or len(by_percent) == 1:
        return is_likely and percents[0] > 0
    rises = np.diff([values(by_percent[percent]) for percent in percents], axis=0)
    return bool((rises < 0).sum() <= (1 - ORDERED_SHARE) * np.isfinite(rises).sum())


def _is_component(name: str, names: Sequence[str], values: Callable[[str], Floats] | None) -> bool:
    """Whether this is a term of Prophet's, such as one holiday's, whose bounds equal itself."""
    if values is None or name == "yhat" or f"{name}_lower" not in names:
        return False
    return np.array_equal(values(name), values(f"{name}_lower"), equal_nan=True)


def _one_suffix_per_level(parsed: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
    """Give "-q-10" the suffix "-lo-80" where some model has that, so that they are combined."""
    suffixes = sorted({suffix for _, suffix in parsed.values() if suffix}, reverse=True)
    usual = {level_of(suffix): suffix for suffix in suffixes}
    return {name: (model, s and usual[level_of(s)]) for name, (model, s) in parsed.items()}
