"""Exponential Weights for online convex optimisation."""

from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from ..core.arrays import Floats
from ..core.domains import Domain
from ..core.errors import InputError
from ..core.learner import FeedbackSource, Learner
from ..core.weights.rates import Rate
from .base import Choices, Prior, as_domain
from .beta import Beta
from .finite import Multinomial
from .gaussian import Gaussian
from .poisson import Poisson

PRIORS = {"gaussian": Gaussian, "poisson": Poisson, "multinomial": Multinomial, "beta": Beta}


class _Recipe(NamedTuple):
    prior: Prior
    choices: Choices


class ExponentialWeights(Learner):
    """Weights a prior by exp(-rate·surrogate loss), keeps its mean in a domain, and plays that mean.

    `prior` is a `Gaussian`, `Poisson`, `Multinomial`, `Beta`, `Finite`, `Cumulant` or your own
    `ExponentialFamily`, or one of the first four by name. `surrogate` is linear by default; see
    `Quadratic` and `Finite`. `rate` is a number, `ew.falling(scale)` or a function of the round, and
    by default adapts to the gradients. A `lazy` learner weights the prior by all past losses at
    today's rate, and a greedy one weights the last projected posterior by the last loss. Gaussians
    are greedy by default, and so are cumulants at a constant rate. The others are lazy.

    Regret in the surrogate against any distribution Q with its mean in the domain is at most
    KL(Q‖prior)/rate plus the sum of the mixability gaps (van der Hoeven, van Erven and Kotłowski,
    "The many faces of Exponential Weights in Online Learning"). `bound(u)` takes a Q with mean u.

    >>> import expweights as ew
    >>> learner = ew.ExponentialWeights(ew.Gaussian(variance=2.0), ew.Ball(2), rate=0.1)
    >>> learner.update([3.0, 0.0])
    >>> learner.posterior.mean.round(4), round(learner.posterior.kl(learner.prior), 4)
    (array([-0.6,  0. ]), 0.09)
    >>> round(learner.gap, 4), learner.regret([-1, 0]), round(learner.bound([-1, 0]), 4)
    (0.9, 3.0, 3.4)
    """

    feedback_name = "gradient"

    def __init__(
        self,
        prior: Prior | str,
        domain: Domain,
        surrogate: Any = None,
        rate: Rate | None = None,
        lazy: bool | None = None,
        *,
        start: ArrayLike | None = None,
    ) -> None:
        self.domain = as_domain(domain)
        self._start(_Recipe(_as_prior(prior, start), Choices(domain, surrogate, rate, lazy)))

    def _start(self, recipe: _Recipe) -> None:
        self._recipe = recipe
        self.algorithm = algorithm = recipe.prior.algorithm(recipe.choices)
        self.prior, self.curvature_sink = algorithm.prior, algorithm.curvature_sink
        self.feedback_range, self.may_fail = algorithm.feedback_range, algorithm.may_fail
        self.comparator_set, self.fills_domain = algorithm.comparator_set, algorithm.fills_domain
        if algorithm.outcome_size:
            self.feedback_name = "outcome"
        super().__init__(algorithm.kernel, self.domain.dimension, algorithm.outcome_size)

    def _take_first_defaults(self) -> None:
        """Start again with the defaults of format version 1, to go on from a state saved with them.

        Mirror descent was greedy, and a Gaussian with a variance for each axis had the rate 1.
        """
        prior, choices = self._recipe
        if isinstance(prior, Gaussian) and prior.variance.ndim and choices.rate is None:
            choices = choices._replace(rate=1.0)
        for bound_call in ("_action", "_stream"):
            vars(self).pop(bound_call, None)
        self._start(_Recipe(prior, choices._replace(lazy=choices.is_lazy(False))))

    @property
    def posterior(self) -> Any:
        """The distribution whose mean is the next action. It has `mean`, `sample` and `kl`."""
        return self.algorithm.posterior(self.predict())

    @property
    def gap(self) -> float:
        """The last round's mixability gap, f(w) + ln E exp(-rate·f)/rate for the surrogate f."""
        return self.algorithm.gaps()[0]

    @property
    def total_gap(self) -> float:
        """The sum of all rounds' mixability gaps."""
        return self.algorithm.gaps()[1]

    def as_comparator(self, comparator: ArrayLike) -> Floats:
        point = self.domain.as_member(comparator, "The comparator")
        self.algorithm.require_covered(point)
        return point

    def regret(self, comparator: ArrayLike) -> float:
        return self.algorithm.regret(self.as_comparator(comparator), self.game)

    def bound(self, comparator: ArrayLike) -> float:
        point = self.as_comparator(comparator)
        self.predict()
        bound = self.algorithm.bound(point, self.game) + self.algorithm.curvature(point, self.game)
        return bound + self.algorithm.allowance * (abs(bound) + abs(float(self.game.totals.loss)))

    def curvature(self, comparator: ArrayLike) -> float:
        return self.algorithm.curvature(self.as_comparator(comparator), self.game)

    def follow(self, source: FeedbackSource, actions: Floats) -> None:
        if not self.algorithm.shortcut(self.game, source, actions):
            super().follow(source, actions)


def _as_prior(prior: object, start: ArrayLike | None) -> Prior:
    if isinstance(prior, str) and prior in PRIORS:
        if start is not None and prior != "beta":
            started: Prior = PRIORS[prior](start)
            return started
        prior = PRIORS[prior]()
    if not isinstance(prior, Prior):
        raise InputError(
            f"prior must be one such as ew.Gaussian(), or {', '.join(PRIORS)}, not {prior!r}."
        )
    if start is not None:
        raise InputError("This prior says where to start: give it a mean, and leave out start.")
    return prior
