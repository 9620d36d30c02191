"""The forecasters that a stream knows, and the order in which its model has them."""

from collections.abc import Hashable, Sequence

import numpy as np

from ...core.arrays import Floats, as_floats, require_within
from ...core.errors import InputError
from ..rounds import Rounds
from .inputs import InputRows


class Forecasters:
    """Their names, or for arrays their positions. It never changes; `joined_by` makes another."""

    def __init__(self, names: Sequence[Hashable] = (), is_named: bool = False) -> None:
        self.names, self.is_named = list(names), is_named
        self._known = frozenset(names)

    def joined_by(self, given: InputRows) -> "Forecasters":
        """Return these and the rows' newcomers; this very object if there is none."""
        is_named, count = given.names is not None, given.values.shape[-1]
        if self.names and self.is_named != is_named:
            before = "by name, as a mapping" if self.is_named else "by position, as an array"
            raise InputError(f"The forecasters are known {before}; give their forecasts that way.")
        if self.names and not is_named and count != len(self.names):
            raise InputError(
                f"There are {len(self.names)} forecasters, but this row has {count}. "
                "Write NaN for a missing forecast, or use names so that others can join."
            )
        newcomers = [name for name in given.names or range(count) if name not in self._known]
        return Forecasters(self.names + newcomers, is_named) if newcomers else self

    def arrange(self, given: InputRows, confidence: InputRows | None) -> Rounds:
        """Return rows of known forecasters in the model's order, with their outcomes unknown."""
        forecasts = self._by_forecaster(given, np.nan)
        checked = None if confidence is None else self._confidence(confidence, given)
        return Rounds.of(forecasts, np.full(len(forecasts), np.nan), confidence=checked)

    def _by_forecaster(self, given: InputRows, missing: float) -> Floats:
        if given.names is None:
            return given.values
        position = {name: index for index, name in enumerate(self.names)}
        values = np.full((*given.values.shape[:2], len(self.names)), missing)
        values[..., [position[name] for name in given.names]] = given.values
        return values

    def _confidence(self, given: InputRows, forecasts: InputRows) -> Floats:
        unknown = set(given.names or ()) - set(self.names)
        if (given.names is None) != (forecasts.names is None) or unknown:
            raise InputError("confidence must name the forecasters as the forecasts do.")
        shape = len(forecasts.values), len(self.names)
        confidence = as_floats(self._by_forecaster(given, 1.0)[:, 0], "confidence", shape)
        require_within(confidence, "confidence", 0.0, 1.0)
        return confidence
