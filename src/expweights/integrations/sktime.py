"""An sktime forecaster that learns how to combine others as outcomes arrive."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster, ForecastingHorizon
from sktime.forecasting.base._meta import _HeterogenousEnsembleForecaster
from sktime.forecasting.base.adapters import _StatsModelsAdapter

from ..core.arrays import as_count
from ..forecast.intervals.history import ErrorHistory
from ..forecast.losses import LossChoice
from ..forecast.rules.registry import DEFAULT_RULE, RuleChoice
from ..forecast.stream.combiner import Combiner


class OnlineEnsemble(_HeterogenousEnsembleForecaster):
    """Combine sktime forecasters, and learn their weights from each `update`.

    An update first has the forecasters predict the new times, and learns from their errors. So the
    weights suit the horizons that updates span, or those given to `fit` if a forecaster needs them
    there. `update_params` applies only to the forecasters. Each series of a panel, and each
    variable, has its own weights.

    A forecaster whose own `update` would learn nothing, as with statsmodels' models, is refitted on
    all outcomes instead. To refit less often, wrap it in sktime's `UpdateRefitsEvery`.

    `predict_interval` and `predict_quantiles` learn from the same errors, at each horizon that updates
    have spanned. Beyond those, intervals widen as a random walk's do.

    Parameters
    ----------
    forecasters : list of forecasters, or of (name, forecaster) pairs
    rule, loss : as in `ew.Combiner`
    backtest : int, default=0
        `fit` learns its first weights from this many of the last outcomes, one update at a time.
    n_jobs : int, optional
        How many forecasters are fitted at once.

    Examples
    --------
    >>> from expweights.integrations.sktime import OnlineEnsemble
    >>> from sktime.datasets import load_airline
    >>> from sktime.forecasting.naive import NaiveForecaster
    >>> forecasters = [("last", NaiveForecaster()), ("mean", NaiveForecaster("mean"))]
    >>> ensemble = OnlineEnsemble(forecasters, "squint", backtest=12).fit(load_airline())
    >>> ensemble.weights_["last"] > 0.5
    True
    """

    forecasters_: list[tuple[str, BaseForecaster]]

    _tags: ClassVar[dict[str, Any]] = {
        "authors": "expweights",
        "maintainers": "expweights",
        "y_inner_mtype": "pd.Series",
        "capability:multivariate": False,
        "capability:exogenous": True,
        "capability:update": True,
        "capability:pred_int": True,
        "capability:pred_int:insample": False,
        "requires-fh-in-fit": False,
    }

    def __init__(
        self,
        forecasters: list[Any],
        rule: RuleChoice = DEFAULT_RULE,
        loss: LossChoice = None,
        backtest: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.rule, self.loss, self.backtest = rule, loss, backtest
        super().__init__(forecasters=forecasters, n_jobs=n_jobs)
        self._anytagis_then_set("requires-fh-in-fit", True, False, self._forecasters)
        for capability in ("capability:missing_values", "capability:insample"):
            self._anytagis_then_set(capability, False, True, self._forecasters)

    @property
    def weights_(self) -> dict[Hashable, float]:
        """Each forecaster's weight in the next forecast."""
        return self.combiner_.weights()

    def _fit(self, y: pd.Series, X: pd.DataFrame | None, fh: ForecastingHorizon | None) -> Self:
        self.combiner_, self._name = Combiner(self.rule, self.loss), y.name
        self._errors = ErrorHistory()
        self._pending, self._pending_steps = pd.DataFrame(), np.zeros(0, np.int64)
        start = len(y) - as_count(self.backtest, "backtest", least=0, most=len(y) - 1)
        if start < len(y):
            self._fit_on(y.iloc[:start], _rows_at(X, y.iloc[:start]), fh)
            for at in range(start, len(y)):
                self._update(y.iloc[at : at + 1], _rows_at(X, y.iloc[at : at + 1]))
        self._fit_on(y, X, fh)
        return self

    def _fit_on(self, y: pd.Series, X: pd.DataFrame | None, fh: ForecastingHorizon | None) -> None:
        self._fit_forecasters(None, y, X, fh)
        self._latest = y.index[-1]
        self._refitted = {name for name, each in self.forecasters_ if _ignores_updates(each)}
        self._history = (y, X) if self._refitted else (None, None)

    def _update(
        self, y: pd.Series, X: pd.DataFrame | None = None, update_params: bool = True
    ) -> Self:
        # Windows may overlap, and errors on outcomes that the forecasters have seen are too small.
        new = y[y.index > self._latest]
        if len(new):
            self._learn(new, _rows_at(X, new))
        if self._refitted:
            self._history = _joined(self._history[0], y), _joined(self._history[1], X)
        self.forecasters_ = [
            (name, self._refit(each))
            if update_params and name in self._refitted
            else (name, each.update(y, X, update_params=update_params))
            for name, each in self.forecasters_
        ]
        return self

    def _learn(self, new: pd.Series, X: pd.DataFrame | None) -> None:
        """Learn the weights from outcomes that the forecasters have yet to see."""
        fh = ForecastingHorizon(new.index, is_relative=False, freq=self.cutoff)
        if self.get_tag("requires-fh-in-fit"):
            fh = self.fh
        forecasts = self._forecasts(fh, X)
        if isinstance(new.index, pd.DatetimeIndex) and fh.freq is None and not fh.is_relative:
            steps = np.arange(1, len(forecasts) + 1)  # The times are irregular.
        else:
            steps = np.array(list(fh.to_relative(self.forecasters_[0][1].cutoff)))
        # A horizon that was fixed in `fit` may reach past this update. Those forecasts wait.
        if len(self._pending_steps):
            forecasts = pd.concat([self._pending, forecasts])
            steps = np.append(self._pending_steps, steps)
        self._latest = new.index[-1]
        is_due = forecasts.index <= self._latest
        self._pending, self._pending_steps = forecasts[~is_due], steps[~is_due]
        if is_due.any():
            due = forecasts[is_due]
            outcomes = new.reindex(due.index).to_numpy(float)
            points = self.combiner_.learn(due, outcomes)
            self._errors.add(due.to_numpy(), points, steps[is_due], outcomes)

    def _refit(self, forecaster: BaseForecaster) -> BaseForecaster:
        y, X = self._history
        fh = self.fh if forecaster.get_tag("requires-fh-in-fit") else None
        return forecaster.clone().fit(y, _rows_at(X, y), fh)

    def _predict(self, fh: ForecastingHorizon, X: pd.DataFrame | None) -> pd.Series:
        forecasts = self._forecasts(fh, X)
        return pd.Series(self.combiner_.peek(forecasts), forecasts.index, name=self._name)

    def _predict_quantiles(
        self, fh: ForecastingHorizon, X: pd.DataFrame | None, alpha: list[float]
    ) -> pd.DataFrame:
        forecasts, steps = self._forecasts(fh, X), np.array(list(fh.to_relative(self.cutoff)))
        points, model = self.combiner_.peek(forecasts), self.combiner_.model
        values = self._errors.quantiles(model, forecasts.to_numpy(), points, steps, alpha)
        columns = self._get_columns(method="predict_quantiles", alpha=alpha)
        return pd.DataFrame(values, forecasts.index, columns)

    def _forecasts(self, fh: ForecastingHorizon, X: pd.DataFrame | None) -> pd.DataFrame:
        predictions = self._predict_forecasters(fh, X)
        values = np.column_stack(predictions).astype(float)
        return pd.DataFrame(values, predictions[0].index, self._get_forecaster_names())

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return the settings with which sktime's own checks build this forecaster."""
        from sktime.forecasting.naive import NaiveForecaster

        forecasters = [("last", NaiveForecaster()), ("mean", NaiveForecaster("mean"))]
        return [
            {"forecasters": forecasters},
            {"forecasters": forecasters, "rule": "squint", "backtest": 1},
        ]


def _ignores_updates(forecaster: BaseForecaster) -> bool:
    """Tell whether a forecaster, or a part of it, answers `update` only by moving its cutoff."""
    parts = {
        f"{path}__" if path else "": part
        for path, part in ({"": forecaster} | forecaster.get_params(deep=True)).items()
        if isinstance(part, BaseForecaster)
    }
    # Within these wrappers, the user has chosen when to refit.
    scheduled = tuple(
        path
        for path, part in parts.items()
        if part.__module__.startswith("sktime.forecasting.stream")
    )
    return any(
        isinstance(part, _StatsModelsAdapter) or type(part)._update is BaseForecaster._update
        for path, part in parts.items()
        if not path.startswith(scheduled)
    )


def _joined(old: Any, new: Any) -> Any:
    """Return all the rows of two series or frames, and the new ones where both have a time."""
    return old if old is None or new is None else new.combine_first(old)


def _rows_at(X: pd.DataFrame | None, y: pd.Series) -> pd.DataFrame | None:
    """Return the rows of `X` at the times of `y`."""
    return None if X is None else X[X.index.isin(y.index)]
