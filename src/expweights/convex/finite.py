"""Priors on finitely many points: Hedge on the points, playing their mean."""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_count, as_finite, as_floats, require_within
from ..core.callbacks import VectorCallback
from ..core.domains import Box, Domain, Simplex
from ..core.domains.euclidean import NoProjection, Projection
from ..core.domains.sets import project_with
from ..core.domains.tilt import Tilt
from ..core.errors import ConvergenceError, InputError
from ..core.jit import bind
from ..core.learner import Game
from ..core.posteriors import Discrete
from ..core.vectors import assign, dot
from ..core.weights.families import FiniteFamily
from ..core.weights.linear import Mirror
from ..core.weights.rates import FromLeads, FromLengths, FromPeaks, Squares, as_rate_rule
from .base import Algorithm, Choices, MirrorAlgorithm, Prior
from .hedging import FiniteKernel, Support, Tilted, Vertices
from .poisson import POSITIVE
from .surrogates import Quadratic, as_quadratic, is_linear, require_linear

_LARGEST_LOSS = 1e90
"""Stands for an infinite loss."""


class _Discrete(Prior):
    masses: Any

    def _sample(self, rng: np.random.Generator, count: int) -> Floats:
        return self._points(rng.choice(len(self.masses), count, p=self.masses))

    def kl(self, other: Self) -> float:
        self._require_like(other)
        return Discrete(self.masses).kl(other.masses)

    def weighted(self, masses: Floats) -> Self:
        """Return the distribution on the same points with other masses."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), masses=masses.copy(), mean=self._mean(masses))
        return other

    def _points(self, indices: Any) -> Floats:
        raise NotImplementedError

    def _mean(self, masses: Floats) -> Floats:
        raise NotImplementedError


def _as_masses(masses: ArrayLike | None, name: str, count: int | None) -> Floats:
    given = np.ones(count or 0) if masses is None else as_finite(masses, name, (count,))
    require_within(given, name, 5e-324, math.inf, POSITIVE)
    return given / float(given.sum())


class Multinomial(_Discrete):
    """One draw from the corners of the simplex, equally likely unless `mean` says otherwise."""

    def __init__(self, mean: ArrayLike | None = None) -> None:
        self.mean = self.masses = None if mean is None else _as_masses(mean, "start", None)

    def algorithm(self, choices: Choices) -> Algorithm:
        d = choices.domain.dimension
        masses = _as_masses(self.masses, "start", d)
        if not isinstance(choices.domain, Simplex) or not is_linear(choices.surrogate):
            return Finite(np.eye(choices.domain.matrix_size()), masses).algorithm(choices)
        return _FiniteAlgorithm(self.weighted(masses), choices, Vertices(0.0), NoProjection())

    def _points(self, indices: Any) -> Floats:
        return np.asarray(np.equal.outer(indices, np.arange(len(self.masses))), dtype=np.float64)

    def _mean(self, masses: Floats) -> Floats:
        return masses.copy()


class SignedAxes(_Discrete):
    """One draw from the corners of an L1 ball: `radius` along each axis, then `-radius`."""

    def __init__(self, radius: float, mean: Floats) -> None:
        if np.abs(mean).sum() >= radius:
            raise InputError("The plus-minus form must start strictly inside the L1 ball.")
        self.radius, self.mean, self.masses = radius, mean, Vertices(radius).masses_for(mean)

    def algorithm(self, choices: Choices) -> Algorithm:
        require_linear(choices.surrogate, "The plus-minus prior")
        return _FiniteAlgorithm(self, choices, Vertices(self.radius), NoProjection())

    def _points(self, indices: Any) -> Floats:
        d = len(self.mean)
        signs = np.where(indices < d, self.radius, -self.radius)
        return np.asarray(np.equal.outer(indices % d, np.arange(d)) * signs[:, None])

    def _mean(self, masses: Floats) -> Floats:
        plus, minus = np.split(masses, 2)
        return self.radius * (plus - minus)


class Finite(_Discrete):
    """Masses, equal by default, on the rows of `points`: a grid or a sample can stand for any prior.

    It takes any surrogate: a function `(u, w, gradient)` of a point, the action and the feedback,
    or a NamedTuple with such a `loss` method, which compiles. A function `(u, outcome)` is taken
    for the true loss instead. The feedback is then an outcome of `outcome_size` numbers, by default
    as many as a point has, and regret is in that loss, against the points themselves.
    """

    def __init__(
        self, points: ArrayLike, masses: ArrayLike | None = None, outcome_size: int | None = None
    ) -> None:
        given = as_finite(points, "points")
        rows = given[:, None] if given.ndim == 1 else given
        self.points = as_floats(rows, "points", (None, None)).copy()
        count = as_count(len(self.points), "The number of points")
        self.masses = _as_masses(masses, "masses", count)
        self.mean = self._mean(self.masses)
        self.outcome_size = None if outcome_size is None else as_count(outcome_size, "outcome_size")

    def algorithm(self, choices: Choices) -> Algorithm:
        return _PointsAlgorithm(self, choices)

    def tilted_into(self, domain: Domain) -> Floats:
        """Return the masses of the KL projection onto the distributions with mean in a domain."""
        logs = np.log(np.maximum(self.masses, 1e-300))
        bind(project_with, self.projection(domain), logs)()
        masses: Floats = np.exp(logs - logs.max())
        return masses / float(masses.sum())

    def projection(self, domain: Domain) -> Tilt:
        return Tilt.of(Tilted.of(self.points), domain.mahalanobis(), domain.matrix_size())

    def _has_space_of(self, other: Self) -> bool:
        return np.array_equal(other.points, self.points)

    def _points(self, indices: Any) -> Floats:
        return np.asarray(self.points[indices])

    def _mean(self, masses: Floats) -> Floats:
        return masses @ self.points


class _FiniteAlgorithm(MirrorAlgorithm):
    prior: _Discrete
    kernel: FiniteKernel

    def __init__(
        self, prior: _Discrete, choices: Choices, support: Support, region: Projection
    ) -> None:
        count = len(prior.masses)
        # Following a leader can suit losses on scattered points, but not the corners of a domain.
        log_count = math.log(max(count, 2))
        worst_case = FromPeaks(FromLengths(math.sqrt(log_count), Squares()))
        rate_rule = as_rate_rule(
            choices.rate, worst_case if isinstance(support, Vertices) else FromLeads(log_count)
        )
        logs = np.log(np.maximum(prior.masses, 1e-300))
        self.mirror = Mirror.of(FiniteFamily(region), logs, rate_rule, choices.is_lazy(True))
        self.prior = prior
        self.kernel = FiniteKernel(self.mirror, support, *(np.zeros(count) for _ in range(3)))

    def posterior(self, action: Floats) -> Prior:
        return self.prior.weighted(self.kernel.masses)

    def bound(self, comparator: Floats, game: Game) -> float:
        assert isinstance(self.kernel.support, Vertices)
        return self.mirror.bound(self.kernel.support.masses_for(comparator))


class _Scorer(Protocol):
    def score(self, points: Floats, action: Floats, feedback: Floats, losses: Floats) -> None: ...


class _EachPoint(NamedTuple):
    surrogate: Any

    def score(self, points: Floats, action: Floats, feedback: Floats, losses: Floats) -> None:
        own = self.surrogate.loss(action, action, feedback)
        for n in range(losses.size):
            losses[n] = min(self.surrogate.loss(points[n], action, feedback) - own, _LARGEST_LOSS)
            if not losses[n] >= -_LARGEST_LOSS:
                raise InputError("The surrogate gave NaN, or a loss beyond 1e90 to the action.")


class _InPython(NamedTuple):
    callback: VectorCallback

    def score(self, points: Floats, action: Floats, feedback: Floats, losses: Floats) -> None:
        assign(self.callback.given[: action.size], action)
        assign(self.callback.given[action.size :], feedback)
        self.callback.call()
        assign(losses, self.callback.result)


class _Scores(NamedTuple):
    """Calls a user's function on each point, for an `_InPython`."""

    function: Callable[..., Any]
    points: Floats
    takes_action: bool

    def of(self, given: Floats) -> Floats:
        action, feedback = np.split(given, [self.points.shape[1]])
        rest = (action, feedback) if self.takes_action else (feedback,)
        with np.errstate(divide="ignore"):
            values = [self.function(point, *rest) for point in np.vstack([action, self.points])]
        losses = as_floats(values, "The surrogate").reshape(len(values), -1)
        if losses.shape[1] != 1 or not np.isfinite(losses[0, 0]):
            raise InputError(f"The surrogate must give one finite number, not {values[0]!r}.")
        return np.asarray(np.minimum(losses[1:, 0] - losses[0, 0], _LARGEST_LOSS))


class _Points(NamedTuple):
    """A `Support` for any points and any loss."""

    points: Floats
    axes: Floats  # The transpose.
    scorer: _Scorer

    def mean(self, masses: Floats, action: Floats) -> None:
        for i in range(action.size):
            action[i] = dot(masses, self.axes[i])

    def score(self, action: Floats, feedback: Floats, losses: Floats) -> None:
        self.scorer.score(self.points, action, feedback, losses)


def _required_arguments(function: Callable[..., Any]) -> int:
    parameters = inspect.signature(function).parameters.values()
    return sum(
        each.default is each.empty and each.kind < each.VAR_POSITIONAL for each in parameters
    )


class _PointsAlgorithm(_FiniteAlgorithm):
    prior: Finite
    may_fail, fills_domain = True, False

    def __init__(self, prior: Finite, choices: Choices) -> None:
        domain, (count, d) = choices.domain, prior.points.shape
        if d != domain.dimension:
            raise InputError(f"The prior's points have {d} entries each, unlike {domain!r}.")
        surrogate: Any = as_quadratic(choices.surrogate) or choices.surrogate
        self.outcome_size = prior.outcome_size
        scorer: _Scorer
        if isinstance(surrogate, Quadratic) and surrogate.beta is None:
            raise InputError("Only a Gaussian prior can tune beta; give it a value.")
        if isinstance(surrogate, Quadratic) and np.ndim(surrogate.alpha):
            raise InputError(
                "Only a Gaussian prior takes an array for alpha; here, write the surrogate as a "
                "function (u, w, gradient)."
            )
        if isinstance(surrogate, Quadratic) and prior.outcome_size:
            raise InputError(
                "outcome_size goes with your own loss: surrogate=lambda u, outcome: ..."
            )
        if callable(surrogate):
            scores = _Scores(surrogate, prior.points, _required_arguments(surrogate) != 2)
            self.outcome_size = prior.outcome_size or (None if scores.takes_action else d)
            scorer = _InPython(
                VectorCallback.of(scores.of, "the loss", d + (self.outcome_size or d), count)
            )
        elif hasattr(surrogate, "loss") and isinstance(surrogate, tuple):
            scorer = _EachPoint(surrogate)
        else:
            raise InputError(f"surrogate must be a function (u, w, gradient), not {surrogate!r}.")
        try:
            start = prior.weighted(prior.tilted_into(domain))
        except ConvergenceError:
            raise InputError(f"No mixture of the prior's points lies in {domain!r}.") from None
        support = _Points(prior.points.copy(), prior.points.T.copy(), scorer)
        super().__init__(start, choices, support, prior.projection(domain))

    def require_covered(self, comparator: Floats) -> None:
        self._masses_for(comparator)

    def regret(self, comparator: Floats, game: Game) -> float:
        if self.outcome_size:
            return self._surrogate_regret(comparator)
        return super().regret(comparator, game)

    def bound(self, comparator: Floats, game: Game) -> float:
        return self.mirror.bound(self._masses_for(comparator))

    def curvature(self, comparator: Floats, game: Game) -> float:
        return self.regret(comparator, game) - self._surrogate_regret(comparator)

    def _surrogate_regret(self, comparator: Floats) -> float:
        return float(-self._masses_for(comparator) @ self.kernel.summed_losses)

    def _masses_for(self, comparator: Floats) -> Floats:
        """Return a distribution on the points whose mean is the comparator."""
        points = self.prior.points
        same = np.abs(points - comparator).max(axis=1) <= 1e-12 * np.abs(points).max()
        if same.any():
            masses: Floats = same * np.maximum(self.prior.masses, 1e-300)
            return masses / float(masses.sum())
        if self.outcome_size:
            raise InputError(
                "The comparator must be one of the prior's points: only they are scored."
            )
        try:
            return self.prior.tilted_into(Box(comparator, comparator))
        except ConvergenceError:
            raise InputError("The comparator is no mixture of the prior's points.") from None
