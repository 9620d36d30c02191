"""Write docs/api.md from the signatures and docstrings of the public names."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import expweights as ew

PAGE = Path(__file__).with_name("api.md")
SECTIONS = {
    "Tables": ("pipeline", "report"),
    "Arrays and streams": ("forecast",),
    "Every learner": ("core.learner", "core.play", "core.runs", "core.weights", "core.callbacks"),
    "Experts": ("experts",),
    "Convex optimisation": ("convex",),
    "Domains": ("core.domains",),
    "Combinatorial games": ("combinatorial",),
    "Bandits": ("bandits",),
    "Errors": ("core.errors",),
}
# What subclasses and the library's own layers call, and users do not.
INTERNAL = re.compile(
    "_.*|as_.*|advance|changes_only_its_game|draw|entropic|euclidean|follow|hull|mahalanobis|matrix_size|member_in|moved"
    "|mix_pairs|pair_peak|positive_part|reach|replace_kernel|resize|statistics|tilted_into|weighted"
)
INTRODUCTION = """# API reference

Every name here is an attribute of `expweights`. `help(ew.NAME)` gives its full text, with an example.
A class also has the members of its base class, such as `Learner`, `Domain` or `Concepts`.
The adapters are in [Daily runs and services](service.md#scikit-learn).
`python docs/make_api.py` writes this page.
"""


def call(name: str, subject: object) -> str:
    try:
        parameters = inspect.signature(subject).parameters.values()
    except ValueError:
        return name
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def gist(subject: object) -> str:
    return " ".join((inspect.getdoc(subject) or "").split("\n\n")[0].split())


def members(cls: type, listed: set[tuple[type, str]]) -> Iterator[str]:
    """Yield a line for each documented member, under its own class or else the first to inherit it."""
    for owner in (base for base in cls.__mro__ if base.__module__.startswith("expweights")):
        if owner is not cls and owner.__name__ in ew.__all__:
            break
        for name, member in vars(owner).items():
            if INTERNAL.fullmatch(name) or (owner, name) in listed:
                continue
            listed.add((owner, name))
            is_property = isinstance(member, property | cached_property)
            if (is_property or inspect.isroutine(member)) and member.__doc__:
                shown = name if is_property else call(name, getattr(owner, name))
                yield f"  - `.{shown}`: {gist(getattr(owner, name))}"


def page() -> str:
    lines, listed, left = [INTRODUCTION], set(), sorted(ew.__all__, key=str.lower)
    for title, modules in SECTIONS.items():
        lines.append(f"## {title}\n")
        prefixes = tuple(f"expweights.{module}" for module in modules)
        for name in [name for name in left if getattr(ew, name).__module__.startswith(prefixes)]:
            left.remove(name)
            subject = getattr(ew, name)
            lines.append(f"- **`{call(name, subject)}`**: {gist(subject)}")
            if inspect.isclass(subject):
                lines.extend(members(subject, listed))
        lines.append("")
    assert not left, f"no section for {left}"
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
