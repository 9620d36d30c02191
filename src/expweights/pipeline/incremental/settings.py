"""What all the runs on one state must agree on: options, the roles of columns, and the outputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, get_args, get_type_hints
from zoneinfo import ZoneInfo

from ...core.arrays import as_floats
from ...core.errors import InputError
from ...forecast.state.container import Document
from ...forecast.state.values import distinct, require
from ...tables.layout import Layout, Outputs
from ...tables.options import Options, limits
from ...tables.read.times import Times
from ...tables.roles import Roles
from ...tables.table import Table, listing, matching, normalised, selected

REMEDY = "Leave out the option, or start a new state."
# The roles that must not change, with the option that gives each, if any does.
FIXED_ROLES = {
    "outcome": "target",
    "time": "time",
    "clock": None,
    "series": "id",
    "issued": "issued",
    "known": "known",
    "horizon": None,
    "by": "by",
}
# An option that a run leaves out is the state's. One that it gives must equal the state's, unless
# it replaces it, adds to it, or may be set once where the state has none.
REPLACED = {"models", "where", "decimal", "day_first", "zeros", "sheet", "intervals", "quantiles"}
EXTENDED = {"exclude", "benchmark"}
SET_ONCE = {"timezone", "known_at"}


@dataclass(frozen=True)
class Settings:
    # The layout's name, and its class attributes that bear on the timing.
    layout: str
    timing: str
    options: Options
    roles: Roles
    # The columns that tell apart the events of one series and time.
    event: tuple[str, ...]
    # Forecasters are in order of arrival, which is their order in the models.
    outputs: tuple[Outputs, ...]
    # The kind of times, as in `Times.scale`.
    scale: Any
    # The time zone that a table's times were in, if any had one.
    zone: str | None = None
    prior: Mapping[str, float] | None = None
    log_length: int | None = None
    benchmarks: tuple[str, ...] = ()
    # Forecasters that were dropped, or whose arrival was undone. They keep their places, asleep.
    retired: tuple[str, ...] = ()

    @classmethod
    def of(cls, layout: Layout, event: tuple[str, ...], scale: str) -> Settings:
        """The settings of a first run. Defaults are fixed, as a later release may have others."""
        options = _spelled_alike(layout.options)
        pool = layout.pools_by_default if options.pool is None else options.pool
        is_bounded = layout.has_bounded_pools
        options = replace(options, name=layout.combined_name, pool=None if is_bounded else pool)
        roles = replace(layout.roles, unused=(), excluded=())
        settings = cls(layout.name, layout.timing, options, roles, event, layout.outputs, scale)
        return replace(settings, benchmarks=layout.benchmarks)

    @property
    def pooled(self) -> bool:
        return self.options.pool is not False and bool(self.roles.series)

    @property
    def has_bounded_pools(self) -> bool:
        return self.pooled and self.options.pool is None

    @cached_property
    def forecasters(self) -> frozenset[str]:
        everyone = frozenset(name for outputs in self.outputs for name in outputs.forecasters)
        return everyone.difference(self.retired)

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """The forecaster and suffix of each forecast that is combined."""
        pairs = ((n, s) for o in self.outputs for n in o.forecasters for s in o.suffixes)
        return [pair for pair in pairs if pair[0] in self.forecasters]

    def without(self, forecasters: Iterable[str]) -> Settings | None:
        """The settings with these retired too, or None if an output would have no forecaster."""
        retired = {*self.retired, *forecasters}
        if any(retired.issuperset(outputs.forecasters) for outputs in self.outputs):
            return None
        return replace(self, retired=tuple(sorted(retired)))

    def label_columns(self) -> dict[str, str]:
        """The log's columns of text, each with the table's column that it holds."""
        roles = self.roles
        held = {"series": roles.series, "by": roles.by_columns, "event": self.event}
        held["horizon"] = [roles.horizon] if roles.horizon else []
        return {f"{role} {at}": c for role, cs in held.items() for at, c in enumerate(cs)}

    def inherited(self, given: Options) -> Options:
        """The options to go on with: those left out are the state's, and the rest must agree."""
        saved, given, changes = self.options, _spelled_alike(given), dict[str, Any]()
        roles = {FIXED_ROLES.get(role): held for role, held in self.roles.described().items()}
        implied = {"delay": saved.delay or 0, "pool": self.pooled}
        for field in fields(Options):
            name, value, held = field.name, getattr(given, field.name), getattr(saved, field.name)
            if value in (field.default, held) or name == "rule_pools":
                continue
            if name in FIXED_ROLES.values():
                named = list(value) if isinstance(value, tuple) else [str(value)]
                if {*map(normalised, named)} != {*map(normalised, roles.get(name, []))}:
                    raise _disagreement(name, roles.get(name), named)
            elif name in EXTENDED:
                changes[name] = tuple(dict.fromkeys(held + value))
            elif name in REPLACED or (name in SET_ONCE and held is None):
                changes[name] = value
            elif value != implied.get(name, held):
                raise _disagreement(name, implied.get(name, held), value)
        self._refuse_dismissal(changes)
        names = (*self.forecasters, *saved.models, *saved.exclude, *saved.benchmark)
        return replace(saved, **changes, saved_names=names)

    def _refuse_dismissal(self, changes: Mapping[str, Any]) -> None:
        def matched(option: str) -> set[str]:
            old = () if option == "models" else getattr(self.options, option)
            patterns = [pattern for pattern in changes.get(option, ()) if pattern not in old]
            return {name for pattern in patterns for name in selected(pattern, self.forecasters)}

        dismissed = matched("exclude") | matched("benchmark")
        if "models" in changes:
            dismissed |= self.forecasters - matched("models")
        if dismissed:
            raise InputError(
                f"The state combines {listing(sorted(dismissed))}, which --models, --exclude or "
                "--benchmark would leave out. To remove a forecaster, use `expweights state drop`."
            )

    def prior_with(self, given: Mapping[str, float] | None) -> Mapping[str, float] | None:
        """The prior may be extended to newcomers, but not changed."""
        if given is None:
            return self.prior
        if self.prior is None or any(given.get(k, mass) != mass for k, mass in self.prior.items()):
            raise InputError(f"The state was learned with another prior. {REMEDY}")
        return {**self.prior, **given}

    def roles_in(self, table: Table) -> Roles:
        """The saved roles, with their columns spelled as this table does."""

        def spelled(held: Any) -> Any:
            if isinstance(held, tuple):
                return tuple(map(spelled, held))
            return held and min(matching(held, table.columns), default=held)

        return Roles(**{role: spelled(held) for role, held in asdict(self.roles).items()})

    def continued(self, layout: Layout, table: Table) -> Settings:
        """The settings once a table has joined, with its new forecasters after the old."""
        saved = self.roles_in(table)
        # A table that brings no outcomes needs no columns for them.
        roles = replace(
            layout.roles,
            outcome=layout.roles.outcome or saved.outcome,
            known=layout.roles.known or saved.known,
        )
        ours, theirs = roles.described(), saved.described()
        for role in FIXED_ROLES:
            now, before = ours.get(role, []), theirs.get(role, [])
            if now != before and (before or role != "outcome"):
                raise table.refusal(
                    f"its {role} columns are {listing(now) or 'none'}, but the state's are "
                    f"{listing(before) or 'none'}. Name them alike, or start a new state."
                )
        if roles.derived != saved.derived:
            raise table.refusal(
                f"of {listing(saved.by)}, the state's tables have columns for "
                f"{listing(saved.by_columns) or 'none'}. Give this table the same."
            )
        if layout.timing != self.timing:
            raise table.refusal(f"its layout is {layout.name}, but the state's is {self.layout}.")
        merged = {outputs.kind: outputs for outputs in self.outputs}
        for outputs in layout.outputs:
            old = merged.get(outputs.kind)
            if not old or old.classes != outputs.classes or {*outputs.suffixes} - {*old.suffixes}:
                raise table.refusal(
                    f"it has {_kinds(layout.outputs)}, but the state has {_kinds(self.outputs)}. "
                    "Leave out what is new, or start a new state."
                )
            everyone = tuple(dict.fromkeys(old.forecasters + outputs.forecasters))
            merged[outputs.kind] = replace(old, forecasters=everyone)
        present = {name for outputs in layout.outputs for name in outputs.forecasters}
        return replace(
            self,
            roles=replace(self.roles, outcome=self.roles.outcome or roles.outcome),
            outputs=tuple(merged.values()),
            benchmarks=tuple(sorted({*self.benchmarks, *layout.benchmarks})),
            retired=tuple(name for name in self.retired if name not in present),
        )

    def described(self) -> Document:
        # Options at their defaults are left out, so that a new option needs no migration.
        defaults = vars(Options(saved_names=self.options.saved_names))
        options = {k: v for k, v in _shallow(self.options).items() if v != defaults[k]}
        outputs = tuple(map(_shallow, self.outputs))
        return _shallow(self) | {
            "options": options,
            "roles": asdict(self.roles),
            "outputs": outputs,
        }

    @classmethod
    def restored(cls, saved: Document) -> Settings:
        outputs = tuple(Outputs(**entry) for entry in saved["outputs"])
        options, roles = Options(**saved["options"]), Roles(**saved["roles"])
        settings = replace(cls(**saved), options=options, roles=roles, outputs=outputs)
        for record in (settings, options, roles, *outputs):
            _require_types(record)
        require(limits(options.bounds) == options.bounds, "a bound")
        kinds = [part.kind for part in outputs]
        require(len(kinds) == 1 or kinds == ["point", "quantiles"], "the list of outputs")
        for part in outputs:
            distinct(list(part.forecasters), "the list of forecasters")
            distinct(list(part.suffixes), "the list of outputs")
            require(all(type(level) is float for level in part.levels or ()), "an output")
        require(roles.time and settings.timing in ("cutoff", "round", "match day"), "the timing")
        require(settings.scale in get_args(get_type_hints(Times)["scale"]), "the kind of times")
        require(options.name and (options.pool is not None or options.rule_pools), "an option")
        require(settings.log_length is None or 0 < settings.log_length <= 10**9, "the log's length")
        require(settings.zone is None or ZoneInfo(settings.zone), "the time zone")
        return replace(settings, prior=as_prior(settings.prior))


def as_prior(prior: Any) -> dict[str, float] | None:
    if prior is None:
        return None
    if not hasattr(prior, "keys"):
        raise InputError("prior must map each forecaster's name to a weight.")
    masses = as_floats(list(dict(prior).values()), "prior", (None,)).tolist()
    return dict(zip(map(str, prior.keys()), masses, strict=True))


def _shallow(record: Any) -> Document:
    """Like `asdict`, which would copy every forecaster's name."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _require_types(record: Any) -> None:
    """Saved names are text, and lists of them are tuples."""
    for field in fields(record):
        value, hint = getattr(record, field.name), str(field.type)
        if value is None and hint.endswith("None"):
            continue
        if hint.startswith("tuple[str"):
            require(type(value) is tuple and all(type(n) is str for n in value), field.name)
        elif hint.startswith(("str", "bool", "int")):
            require(type(value).__name__ in hint.split(" | "), field.name)


def _spelled_alike(options: Options) -> Options:
    """The options in plain types, with each time of day as HH:MM."""

    def clock(text: str | None) -> str | None:
        return text and ":".join(str(text).split(":")[:2]).zfill(5)

    return replace(
        options,
        delay=None if options.delay is None else int(options.delay),
        pool=None if options.pool is None else bool(options.pool),
        issued_at=clock(options.issued_at),
        known_at=clock(options.known_at),
    )


def _disagreement(option: str, saved: object, given: object) -> InputError:
    def shown(value: object) -> str:
        return listing(value) if isinstance(value, list) else str(value)

    flag = "--" + option.replace("_", "-")
    before = f"without {flag}" if saved in (None, ()) else f"with {flag} {shown(saved)}"
    return InputError(f"The state was learned {before}, not with {shown(given)}. {REMEDY}")


def _kinds(parts: tuple[Outputs, ...]) -> str:
    return " and ".join(
        "points" if part.kind == "point" else f"the {part.kind} {listing(part.suffixes, 30)}"
        for part in parts
    )
