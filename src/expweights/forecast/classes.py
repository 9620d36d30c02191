"""Outcomes that are classes."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError


def class_indices(outcomes: Any, classes: Sequence[object]) -> Floats:
    """Return the position of each outcome among `classes`, or NaN for None, NaN and NA."""
    positions = {name: float(index) for index, name in enumerate(classes)}
    if len(positions) != len(classes):
        raise InputError(f"classes must all differ, but they are {list(classes)}.")

    def position(outcome: object) -> float:
        if isinstance(outcome, Hashable) and outcome in positions:
            return positions[outcome]
        if not isinstance(outcome, str) and str(outcome) in ("None", "nan", "<NA>"):
            return math.nan
        raise InputError(f"The outcome {outcome!r} is none of the classes {list(classes)}.")

    labels = np.asarray(outcomes, dtype=object)
    return np.array([position(label) for label in labels.flat]).reshape(labels.shape)
