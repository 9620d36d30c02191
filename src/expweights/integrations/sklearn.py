"""scikit-learn estimators: a combiner of forecasts, and linear models on the convex learners."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from ..convex.linear_model import LinearModel
from ..core import margins
from ..core.arrays import LARGEST_VALUE, Floats, Ints, as_count, as_finite
from ..core.errors import InputError
from ..core.kernels import map_state
from ..core.play import play
from ..forecast.losses import LossChoice
from ..forecast.model import Model
from ..forecast.rounds import Rounds
from ..forecast.rules.registry import DEFAULT_RULE, RuleChoice
from .rows import RowCalls

MakeLearner = Callable[[int], Any]

_NO_TARGETS: Any = "no_validation"


def _is_plain(estimator: Any, X: Any, y: Any = _NO_TARGETS) -> bool:
    """Tell whether a fitted estimator's input is such that `validate_data` would only return it.

    On one row, that function takes many times as long as learning does.
    """
    return (
        type(X) is np.ndarray
        and X.dtype == np.float64
        and X.shape[1:] == (vars(estimator).get("n_features_in_"),)
        and 0 < len(X) <= 100
        and "feature_names_in_" not in vars(estimator)
        and bool(np.abs(X).max() <= LARGEST_VALUE)
        and (y is _NO_TARGETS or _are_plain_targets(y, len(X)))
    )


def _are_plain_targets(y: Any, count: int) -> bool:
    is_vector = type(y) is np.ndarray and y.shape == (count,)
    return is_vector and y.dtype.kind in "fiub" and bool(np.isfinite(y).all())


@contextmanager
def _undone_on_error(estimator: Any) -> Iterator[None]:
    """Restore an estimator's attributes if a new fit fails.

    `validate_data` records the new features first, and the old model must never get rows of those.
    """
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


class ForecastCombiner(RegressorMixin, BaseEstimator):
    """Combine forecasts. Each column of `X` is a forecaster, and NaN is no forecast.

    `fit` and `partial_fit` learn from rows in time order, as `ew.replay` does. `predict` learns
    nothing. `rule`, `loss` and `prior` are those of `ew.replay`.

    >>> combiner = ForecastCombiner("squint").fit([[1.0, 5.0]] * 40, [2.0] * 40)
    >>> combiner.predict([[10.0, 50.0], [np.nan, 7.0]]).round()
    array([20.,  7.])
    """

    def __init__(
        self,
        rule: RuleChoice = DEFAULT_RULE,
        loss: LossChoice = None,
        prior: ArrayLike | None = None,
    ) -> None:
        self.rule, self.loss, self.prior = rule, loss, prior

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        with _undone_on_error(self):
            return self._learn(X, y, afresh=True)

    def partial_fit(self, X: Any, y: Any) -> Self:
        if not hasattr(self, "model_"):
            return self.fit(X, y)
        if _is_plain(self, X, y) and len(X) == 1:
            with self._row_calls.lock:
                if self._row_calls.learn(X, float(y[0])):
                    return self
        return self._learn(X, y, afresh=False)

    def predict(self, X: Any) -> Floats:
        if _is_plain(self, X) and len(X) == 1:
            with self._row_calls.lock:
                if (prediction := self._row_calls.forecast(X)) is not None:
                    return np.array(prediction)
        check_is_fitted(self, "model_")
        rows = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan")
        return (
            self._copy_of_model().run(_rounds(rows, np.full(len(rows), np.nan))).predictions[:, 0]
        )

    @property
    def weights_(self) -> Floats:
        """The weights of the next forecast, if every forecaster answers."""
        check_is_fitted(self, "model_")
        weights: Floats = self._copy_of_model().next_weights()[0, 0]
        return weights

    def _learn(self, X: ArrayLike, y: ArrayLike, afresh: bool) -> Self:
        rows, outcomes = validate_data(
            self, X, y, reset=afresh, dtype=float, ensure_all_finite="allow-nan", y_numeric=True
        )
        if afresh:
            model = Model(self.rule, self.loss, forecasters=rows.shape[1], prior=self.prior)
        else:
            model = self._copy_of_model()
        model.run(_rounds(rows, outcomes.astype(float)))
        self.model_: Model = model
        self._row_calls = RowCalls(model)
        return self

    def _copy_of_model(self) -> Model:
        """Return a copy to work in, since a row may be refused and joblib may load arrays read-only."""
        with self._row_calls.lock:
            if not isinstance(self.model_.rule, str):
                return deepcopy(self.model_)
            model = copy(self.model_)
            model.groups = map_state(np.array, model.groups, np.array)
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        # The checks' columns are features, which no average turns into the target.
        tags.regressor_tags.poor_score = True
        return tags


def _rounds(rows: Floats, outcomes: Floats) -> Rounds:
    return Rounds.of(rows[:, None], outcomes, issued=np.arange(len(rows)))


class _Learners:
    """A user's learners in the place of a `LinearModel`: one for each class against the rest."""

    def __init__(
        self, learners: list[Any], loss: margins.LossChoice, intercept: bool, has_labels: bool
    ) -> None:
        self.learners, self.loss = learners, loss
        self.intercept, self.has_labels = intercept, has_labels

    def learn(self, rows: Any, targets: Floats, order: Ints) -> None:
        rows, targets = rows[order], targets[order]
        if self.intercept:
            ones = np.ones((rows.shape[0], 1))
            if isinstance(rows, np.ndarray):
                rows = np.hstack([rows, ones])
            else:
                rows = sparse.hstack([rows, sparse.csr_array(ones)], format="csr")
        for label, learner in enumerate(self.learners, start=len(self.learners) == 1):
            own = np.where(targets == label, 1.0, -1.0) if self.has_labels else targets
            play(learner, rows, own, self.loss, keep_actions=False)

    def coefficients(self) -> Floats:
        points = np.array([learner.predict() for learner in self.learners])
        return np.roll(points, 1, axis=1) if self.intercept else np.pad(points, ((0, 0), (1, 0)))


class _Linear(BaseEstimator):
    """The base of the linear estimators. A target is a number, or the index of a class."""

    named_losses: tuple[str, str]
    """The losses that may be given by name. The first is the default."""

    def __init__(
        self,
        learner: MakeLearner | None = None,
        loss: margins.LossChoice | None = None,
        *,
        fit_intercept: bool = True,
        passes: int = 1,
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.learner, self.loss, self.fit_intercept = learner, loss, fit_intercept
        self.passes, self.shuffle, self.random_state = passes, shuffle, random_state

    @property
    def _loss(self) -> margins.LossChoice:
        return self.named_losses[0] if self.loss is None else self.loss

    def _checked(self, X: ArrayLike, y: Any = _NO_TARGETS, reset: bool = False) -> Any:
        if not reset and _is_plain(self, X, y):
            return X if y is _NO_TARGETS else (X, y)
        return validate_data(self, X, y, reset=reset, accept_sparse="csr", dtype=float)

    def _new_model(self, targets: Floats, classes: int = 0) -> LinearModel | _Learners:
        if isinstance(self._loss, str) and self._loss not in self.named_losses:
            choices = " or ".join(map(repr, self.named_losses))
            raise InputError(f"loss must be {choices}, or a function, not {self._loss!r}.")
        features, intercept = self.n_features_in_, bool(self.fit_intercept)
        if self.learner is None:
            loss = margins.as_margin_loss(self._loss)
            return LinearModel(features, loss, intercept, classes, targets)
        if not callable(self.learner):
            raise InputError(
                "learner takes a function from the dimension to a learner, such as "
                f"lambda d: ew.MetaGrad(ew.Ball(d)), not {self.learner!r}."
            )
        count = classes if classes > 2 else 1
        self.learners_ = [self.learner(features + intercept) for _ in range(count)]
        return _Learners(self.learners_, self._loss, intercept, classes > 0)

    def _learn(self, model: LinearModel | _Learners, X: Any, targets: Floats, is_fit: bool) -> Self:
        """Make `fit`'s passes, or else `partial_fit`'s one in order. Then keep the model."""
        count, rows = len(targets), X
        if isinstance(model, LinearModel):
            rows = margins.as_design(X, "X", X.shape[1])[1]
            margins.require_finite_rows(rows, "X")
        rng = check_random_state(self.random_state) if is_fit and self.shuffle else None
        for _ in range(as_count(self.passes, "passes") if is_fit else 1):
            model.learn(rows, targets, np.arange(count) if rng is None else rng.permutation(count))
        self._model = model
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _coefficients(self) -> Floats:
        """Return a row for each output: the intercept, then the slopes."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model.coefficients()

    def _margins(self, X: ArrayLike) -> Floats:
        coefficients = self._coefficients()
        return np.asarray(self._checked(X) @ coefficients[:, 1:].T + coefficients[:, 0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class OnlineRegressor(RegressorMixin, _Linear):
    """Linear regression in one pass, on dense or sparse rows.

    The default has nothing to tune: it weighs Gaussian posteriors with priors of several widths by
    how well each has predicted. `learner` may instead be a function from the dimension, intercept
    included, to a convex learner. `loss` is "square" by default, "absolute", or your own as in
    `ew.play`. `fit` makes so many `passes`, shuffled by default; `partial_fit` makes one, in order.

    >>> X = np.arange(200.0)[:, None]
    >>> OnlineRegressor().fit(X, 2 * X[:, 0] + 5).predict([[10.0]]).round()
    array([25.])
    """

    named_losses = ("square", "absolute")

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        with _undone_on_error(self):
            return self._fit(X, y, afresh=True, is_fit=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        return self._fit(X, y, afresh=not self.__sklearn_is_fitted__(), is_fit=False)

    def predict(self, X: ArrayLike) -> Floats:
        return self._margins(X)[:, 0]

    @property
    def coef_(self) -> Floats:
        return self._coefficients()[0, 1:]

    @property
    def intercept_(self) -> float:
        return float(self._coefficients()[0, 0])

    def _fit(self, X: ArrayLike, y: ArrayLike, afresh: bool, is_fit: bool) -> Self:
        rows, outcomes = self._checked(X, y, reset=afresh)
        targets = as_finite(outcomes, "y")
        model = self._new_model(targets) if afresh else self._model
        return self._learn(model, rows, targets, is_fit)


class OnlineClassifier(ClassifierMixin, _Linear):
    """A linear classifier in one pass. By default it is logistic regression, with a softmax.

    `loss` may also be "hinge", or your own on labels of -1 and 1. With those, or your own `learner`,
    each of several classes is set against the rest. The other options are those of `OnlineRegressor`.

    >>> X = np.linspace(-3, 3, 60)[:, None]
    >>> OnlineClassifier().fit(X, np.where(X[:, 0] > 1, "hot", "cold")).predict([[0], [2]]).tolist()
    ['cold', 'hot']
    """

    named_losses = ("logistic", "hinge")

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        with _undone_on_error(self):
            rows, labels = self._checked(X, y, reset=True)
            return self._start(rows, labels, labels, is_fit=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from more rows. The first call needs all the `classes` that will come."""
        afresh = not self.__sklearn_is_fitted__()
        rows, labels = self._checked(X, y, reset=afresh)
        if afresh and classes is None:
            raise InputError(
                "The first partial_fit needs classes=, with every label that may come."
            )
        if afresh:
            return self._start(rows, labels, np.asarray(classes), is_fit=False)
        if not (
            classes is None
            or np.array_equal(classes, self.classes_)
            or np.array_equal(unique_labels(classes), self.classes_)
        ):
            raise InputError(f"classes must stay {self.classes_.tolist()}, as in the first call.")
        return self._learn(self._model, rows, _indices(labels, self.classes_), is_fit=False)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each class's margin; with two classes, that of the second alone."""
        scores = self._margins(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        scores = self.decision_function(X)
        chosen = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_[chosen])

    @available_if(lambda self: self._loss == "logistic")
    def predict_proba(self, X: ArrayLike) -> Floats:
        scores = self._margins(X)
        if len(self.classes_) == 2:
            return np.asarray(special.expit(np.hstack([-scores, scores])))
        is_softmax = isinstance(self._model, LinearModel)
        return special.softmax(scores if is_softmax else special.log_expit(scores), axis=1)

    @property
    def coef_(self) -> Floats:
        return self._coefficients()[:, 1:]

    @property
    def intercept_(self) -> Floats:
        return self._coefficients()[:, 0]

    def _start(
        self, rows: Any, labels: NDArray[Any], all_labels: NDArray[Any], is_fit: bool
    ) -> Self:
        check_classification_targets(all_labels)
        classes = np.unique(all_labels)
        if len(classes) < 2:
            raise InputError("There is only one class, and a classifier needs two or more.")
        targets = _indices(labels, classes)
        self._learn(self._new_model(targets, len(classes)), rows, targets, is_fit)
        self.classes_: NDArray[Any] = classes
        return self


def _indices(labels: NDArray[Any], classes: NDArray[Any]) -> Floats:
    matches = classes[:, None] == labels
    if len(unknown := labels[~matches.any(axis=0)]):
        raise InputError(
            f"The label {unknown.tolist()[0]!r} is none of the classes {classes.tolist()}."
        )
    return np.asarray(matches.argmax(axis=0), dtype=np.float64)
