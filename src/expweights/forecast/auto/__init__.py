"""The default rule: a bold ensemble of learners, with textbook Squint standing guard."""

from ..rule import Rule, Setting
from .ensemble import Ensemble
from .guard import Guarded


def auto_rule(setting: Setting) -> Rule:
    return Guarded.of(Ensemble.of(setting), setting)
