"""Outcomes that are classes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError


def class_indices(outcomes: Any, classes: Sequence[object]) -> Floats:
    """Return the position of each outcome among `classes`, or NaN for None and NaN."""
    positions = {name: float(index) for index, name in enumerate(classes)}
    if len(positions) != len(classes):
        raise InputError(f"classes must all differ, but they are {list(classes)}.")

    def position(outcome: object) -> float:
        if outcome in positions:
            return positions[outcome]
        if outcome is None or (isinstance(outcome, float) and math.isnan(outcome)):
            return math.nan
        raise InputError(f"The outcome {outcome!r} is none of the classes {list(classes)}.")

    labels = np.asarray(outcomes, dtype=object)
    return np.array([position(label) for label in labels.flat]).reshape(labels.shape)
