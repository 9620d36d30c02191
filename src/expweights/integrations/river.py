"""River ensembles: online models, combined by a `Combiner`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from inspect import signature
from math import nan
from operator import is_
from typing import Any

import numpy as np
from river import base, compose

from ..core.arrays import LARGEST_VALUE, Floats, as_weight
from ..core.errors import InputError
from ..forecast.losses import LossChoice
from ..forecast.rules.registry import DEFAULT_RULE, RuleChoice
from ..forecast.stream.combiner import Combiner
from .rows import RowCalls

Features = dict[Any, Any]

_MASS_ON_OTHER_LABELS = 1e-3
"""Against 1 on the label that a model predicts, if it gives no probabilities. Log loss needs some."""


class _Cache:
    """What an ensemble keeps only for speed. A copy starts empty."""

    row_calls: RowCalls | None = None
    features: list[Any] | None = None
    """The names and values of the last row predicted, until something is learned."""

    forecasts: list[Any]
    """The models' forecasts of that row, which spare `learn_one` asking again."""

    is_in_row_calls = False

    def take(self, x: Features) -> bool:
        """Tell whether `x` holds the very same objects as that row, and forget the row."""
        last, self.features = self.features, None
        return (
            last is not None and len(last) == 2 * len(x) and all(map(is_, last, [*x, *x.values()]))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cache, ()


def _takes_weights(model: Any) -> bool:
    last = list(model.steps.values())[-1] if isinstance(model, compose.Pipeline) else model
    return _has_weight_parameter(type(last).learn_one)


@cache
def _has_weight_parameter(method: Any) -> bool:
    parameters = signature(method).parameters.values()
    return any(each.name == "w" or each.kind == each.VAR_KEYWORD for each in parameters)


class _Ensemble(base.Ensemble):
    def __init__(
        self,
        models: Iterable[Any],
        rule: RuleChoice,
        loss: LossChoice,
        classes: Sequence[Hashable] | None = None,
    ) -> None:
        super().__init__(models)
        self.rule, self.loss = rule, loss
        self.combiner = Combiner(rule, loss, classes=classes)
        self._largest_weight = 0.0
        self._cache = _Cache()

    def learn_one(self, x: Features, y: Any, w: float | None = None) -> None:
        """Score the models on `x` before they have seen `y`, and then train them.

        A weight `w` goes to every model. The combiner counts the row by `w` over the largest so far.
        """
        weight = 1.0 if w is None else as_weight(w, "w")
        if w is not None:
            for model in self.data:
                if not _takes_weights(model):
                    raise InputError(f"{model} takes no weight; leave out w, or that model.")
        largest = max(self._largest_weight, weight)
        was_predicted = self._cache.take(x)
        if weight:
            self._learn_weights(x, y, weight / largest, was_predicted)
        self._largest_weight = largest
        if w is None:
            for model in self.data:
                model.learn_one(x, y)
        else:
            for model in self.data:
                model.learn_one(x, y, w=w)

    def _learn_weights(self, x: Features, y: Any, confidence: float, was_predicted: bool) -> None:
        cache = self._cache
        forecasts = cache.forecasts if was_predicted else self._forecasts(x)
        with self.combiner._lock:
            if confidence == 1.0 and (calls := self._row_calls()) is not None:
                row = None if was_predicted and cache.is_in_row_calls else forecasts
                if (outcome := self._outcome(y)) is not None and calls.learn(row, outcome):
                    return
            confidences = None if confidence == 1.0 else np.full(len(self.data), confidence)
            self.combiner.learn(self._as_array(forecasts), y, confidence=confidences)
            if self._row_calls() is None and self.combiner.series == [None]:
                cache.row_calls = RowCalls(self.combiner.model)

    def _combined(self, x: Features) -> list[float]:
        """Return the combined forecast of each output."""
        cache, forecasts = self._cache, self._forecasts(x)
        with self.combiner._lock:
            calls = self._row_calls()
            combined = None if calls is None else calls.forecast(forecasts)
            cache.features, cache.forecasts = [*x, *x.values()], forecasts
            cache.is_in_row_calls = combined is not None
        return combined or np.ravel(self.combiner.peek(self._as_array(forecasts))).tolist()

    def _row_calls(self) -> RowCalls | None:
        """Return the fast path, unless the combiner has grown or been replaced since it was made."""
        calls = self._cache.row_calls
        return calls if calls and calls.groups is self.combiner.model.groups else None

    @property
    def weights(self) -> list[float]:
        """Each model's weight in the next forecast. It is empty until something is learned."""
        return [float(np.mean(weight)) for weight in self.combiner.weights().values()]

    def _forecasts(self, x: Features) -> list[Any]:
        """Return outputs x models, as a flat list."""
        raise NotImplementedError

    def _as_array(self, forecasts: list[Any]) -> Floats:
        """Return `_forecasts` as the combiner takes them."""
        raise NotImplementedError

    def _outcome(self, y: Any) -> float | None:
        """Return a target as the fast path takes it, or None if the combiner must read it."""
        raise NotImplementedError


class EnsembleRegressor(_Ensemble, base.Regressor):
    """Combine River regressors. A model that gives no number, or has diverged, sits out that row.

    A row whose target is None or NaN is skipped, since it would spoil the models for good.
    `rule` and `loss` are those of `ew.Combiner`, and `combiner` has the regret and its certificate.

    >>> from river import dummy, stats
    >>> models = [dummy.StatisticRegressor(s) for s in (stats.Mean(), stats.EWMean(0.9))]
    >>> ensemble = EnsembleRegressor(models, "squint")
    >>> for day in range(100):
    ...     ensemble.learn_one({}, day)
    >>> ensemble.weights[1] > 0.9
    True
    """

    def __init__(
        self, models: Iterable[Any], rule: RuleChoice = DEFAULT_RULE, loss: LossChoice = None
    ) -> None:
        super().__init__(models, rule, loss)

    def learn_one(self, x: Features, y: Any, w: float | None = None) -> None:
        if y is not None and y == y:
            super().learn_one(x, y, w)

    def predict_one(self, x: Features) -> float:
        return self._combined(x)[0]

    def _forecasts(self, x: Features) -> list[Any]:
        return [model.predict_one(x) for model in self.data]

    def _as_array(self, forecasts: list[Any]) -> Floats:
        return np.array(
            [nan if p is None or abs(p) > LARGEST_VALUE else p for p in forecasts], float
        )

    def _outcome(self, y: Any) -> float | None:
        return y if isinstance(y, (float, int)) else None

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import dummy, stats

        yield {"models": [dummy.StatisticRegressor(s) for s in (stats.Mean(), stats.EWMean())]}


class EnsembleClassifier(_Ensemble, base.Classifier):
    """Combine the probabilities of River classifiers. A model with no answer sits out that row.

    A model that predicts only labels counts as all but sure of each. `classes` lists every label
    that may come. `loss` is "brier" by default, or "log".

    >>> from river import dummy
    >>> models = [dummy.PriorClassifier(), dummy.NoChangeClassifier()]
    >>> ensemble = EnsembleClassifier(models, "squint", classes=("wet", "dry"))
    >>> ensemble.predict_proba_one({})
    {'wet': 0.5, 'dry': 0.5}
    """

    def __init__(
        self,
        models: Iterable[Any],
        rule: RuleChoice = DEFAULT_RULE,
        loss: LossChoice = None,
        classes: Sequence[Hashable] = (False, True),
    ) -> None:
        super().__init__(models, rule, loss, classes)
        self.classes = classes

    def learn_one(self, x: Features, y: Hashable, w: float | None = None) -> None:
        if y not in self.classes:
            raise InputError(
                f"The label {y!r} is none of {list(self.classes)}. List every label in classes=."
            )
        super().learn_one(x, y, w)

    def predict_proba_one(self, x: Features) -> dict[Hashable, float]:
        probabilities = self._combined(x)
        if probabilities[0] != probabilities[0]:
            probabilities = [1 / len(probabilities)] * len(probabilities)
        return dict(zip(self.classes, probabilities, strict=True))

    def _forecasts(self, x: Features) -> list[Any]:
        classes, count = self.classes, len(self.data)
        values = [0.0] * (len(classes) * count)
        for position, model in enumerate(self.data):
            try:
                predictions = model.predict_proba_one(x)
            except NotImplementedError:
                predictions = self._vote(model.predict_one(x))
            # On so few numbers, plain loops are quicker than NumPy or comprehensions.
            total = 0.0
            for label in classes:
                total += predictions.get(label, 0.0)
            total = total or nan
            for label in classes:
                values[position] = predictions.get(label, 0.0) / total
                position += count
        return values

    def _as_array(self, forecasts: list[Any]) -> Floats:
        return np.array(forecasts, float).reshape(len(self.classes), -1)

    def _outcome(self, y: Any) -> float | None:
        return list(self.classes).index(y)

    def _vote(self, label: Hashable) -> dict[Hashable, float]:
        """Return masses for a bare label."""
        if label not in self.classes:
            return {}
        return dict.fromkeys(self.classes, _MASS_ON_OTHER_LABELS) | {label: 1.0}

    @property
    def _multiclass(self) -> bool:
        return len(self.classes) > 2

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import dummy

        yield {"models": [dummy.PriorClassifier(), dummy.NoChangeClassifier()]}
