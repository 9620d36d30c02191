"""The named algorithms, each a choice of prior and surrogate.

A linear surrogate runs on the linear update, and a quadratic one on the Gaussian posterior.
"""

import numbers
from typing import Any

from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_finite, as_positive
from ..core.domains import Box, Domain, L1Ball, Simplex
from ..core.errors import InputError
from ..core.jit import bind
from ..core.weights.rates import Rate
from .base import Prior, as_domain, as_start
from .beta import Beta
from .cumulant import Cumulant
from .curved import Newton
from .exponential_weights import ExponentialWeights
from .finite import Multinomial, SignedAxes
from .gaussian import Gaussian
from .poisson import Poisson
from .surrogates import GivenCurvature, Quadratic, ranks_of


class GradientDescent(ExponentialWeights):
    """Projected gradient descent, w ← w - step·g: a Gaussian prior on linear losses.

    `lazy` projects the start less `step` times the summed gradient instead. With a constant step,
    regret is at most ‖u - w₁‖²/(2·step) + ½·step·Σ‖g‖². The default step is B/√(2Σ‖g‖²) for a domain
    of diameter B, which gives B·√(2Σ‖g‖²). On an unbounded domain B is a guess, which starts at 2 and
    doubles when the actions outgrow it; a lazy learner keeps the first guess.

    >>> import expweights as ew
    >>> learner = ew.GradientDescent(ew.Ball(2), step=1.0)
    >>> learner.update([3.0, -4.0])
    >>> learner.predict().round(4)
    array([-0.6,  0.8])
    """

    def __init__(
        self,
        domain: Domain,
        step: Rate | None = None,
        lazy: bool = False,
        start: ArrayLike | None = None,
    ) -> None:
        super().__init__(Gaussian(start), domain, rate=step, lazy=lazy)


class StronglyConvexGD(ExponentialWeights):
    """Gradient descent with steps 1/(1/step + α·t): a Gaussian prior, and curvature α·I.

    By default 1/step is 0, and regret on α-strongly convex losses is at most (G²/2α)·(1 + ln T) for
    gradients no longer than G. That is `bound(u) - curvature(u)`.
    """

    def __init__(
        self,
        domain: Domain,
        alpha: float,
        step: float | None = None,
        lazy: bool = False,
        start: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            Gaussian(start), domain, Quadratic(as_positive(alpha, "alpha")), step, lazy
        )


class OnlineNewtonStep(ExponentialWeights):
    """A Gaussian prior and curvature β·ggᵀ: A = I/step + β·Σggᵀ and w ← w - A⁻¹g, projected in A.

    Take gradients no longer than G, a domain of diameter B within D of the start, α-exp-concave
    losses and β ≤ ½·min(α, 1/(GB)). Then regret is at most D²/(2·step) + (d/2β)·ln(1 + step·βG²T/d)
    (Hazan, Agarwal and Kale, "Logarithmic regret algorithms for online convex optimization"). By
    default β is 1/(2GB) for the longest gradient so far, and step is βD². On an unbounded domain
    D is a guess, which doubles, with a restart, when the actions outgrow it. A round costs O(d²), and
    up to O(d³) if the projection acts.

    >>> import expweights as ew
    >>> learner = ew.OnlineNewtonStep(ew.Reals(2), beta=0.5, step=1.0)
    >>> learner.update([2.0, 0.0])
    >>> learner.predict().round(4)
    array([-0.6667,  0.    ])
    """

    def __init__(
        self,
        domain: Domain,
        beta: float | None = None,
        step: float | None = None,
        lazy: bool = False,
        start: ArrayLike | None = None,
    ) -> None:
        beta = None if beta is None else as_positive(beta, "beta")
        super().__init__(Gaussian(start), domain, Quadratic(beta=beta), step, lazy)


class OnlineRidge(ExponentialWeights):
    """A Gaussian prior, and whatever curvature M comes with each gradient.

    `ew.play` gives it the loss's own second derivative. On square loss it is then ridge regression
    with the penalty ‖w - start‖²/(2·step). `forgetting` is the fraction of their weight that past
    rounds lose each round; the penalty is topped up as it fades, and never falls below half.

    The default step is 1. With it, a round that brings no curvature, as under absolute loss, takes
    M = ggᵀ/(B·√Σ‖g‖²) for a domain of diameter B, so that the steps still fall.

    >>> import expweights as ew
    >>> learner = ew.OnlineRidge(ew.Reals(2))
    >>> learner.update([-4.0, -4.0], curvature=[[3.0, 0.0], [0.0, 1.0]])
    >>> learner.predict().round(4)
    array([1., 2.])
    """

    def __init__(
        self,
        domain: Domain,
        step: float | None = None,
        lazy: bool = False,
        start: ArrayLike | None = None,
        forgetting: float = 0.0,
    ) -> None:
        super().__init__(Gaussian(start), domain, GivenCurvature(forgetting), step, lazy)

    advance = ExponentialWeights.advance  # Rows of gradients carry no curvature.

    def update(self, feedback: ArrayLike, curvature: ArrayLike | None = None) -> None:
        """Learn from a gradient and a positive semidefinite matrix M, its diagonal or a number."""
        with self.lock:
            if curvature is not None:
                feedback = as_finite(feedback, self.feedback_name, (self.dimension,))
                curvatures, directions = ranks_of(curvature, "curvature", self.dimension)
                bind(_add_curvature, self.game.kernel, self.predict(), directions, curvatures)()
            super().update(feedback)


def _add_curvature(kernel: Newton, action: Floats, directions: Floats, curvatures: Floats) -> None:
    kernel.add_curvature(action, directions, curvatures)


class MirrorDescent(ExponentialWeights):
    """Mirror descent with the mirror map ∇F: an exponential-family prior on linear losses.

    `cumulant` is your own F (see `Cumulant`), a prior, or "gaussian", "poisson" or "multinomial".
    It is greedy at a constant rate. At a falling rate, such as the default, it is lazy unless the
    prior is Gaussian: greedy steps that shrink may never undo an early lead.

    >>> import numpy as np
    >>> import expweights as ew
    >>> learner = ew.MirrorDescent(ew.Box(0, [1, 1]), lambda t: np.logaddexp(0, t).sum(), rate=1.0)
    >>> learner.update([1.0, -1.0])
    >>> learner.predict().round(4)
    array([0.2689, 0.7311])
    """

    def __init__(
        self,
        domain: Domain,
        cumulant: Any,
        rate: Rate | None = None,
        lazy: bool | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        if lazy is None and isinstance(rate, numbers.Real):
            lazy = False
        if not isinstance(cumulant, Prior | str):
            cumulant, start = Cumulant(cumulant, start), None
        super().__init__(cumulant, domain, rate=rate, lazy=lazy, start=start)


class ExponentiatedGradient(ExponentialWeights):
    """Multiplies each weight by exp(-rate·g) (Kivinen and Warmuth, "Exponentiated gradient versus
    gradient descent for linear predictors").

    The `form` follows the domain: "normalised" on a `Simplex` is a multinomial prior, "plus-minus"
    on an `L1Ball` is a prior on its corners, and "unnormalised" elsewhere is a Poisson prior. For
    the first two, regret grows as √(T ln d) times the gradients' largest entry.

    >>> import expweights as ew
    >>> learner = ew.ExponentiatedGradient(ew.L1Ball(2), rate=1.0)
    >>> learner.update([1.0, 0.0])
    >>> learner.predict().round(4)
    array([-0.4621,  0.    ])
    """

    def __init__(
        self,
        domain: Domain,
        rate: Rate | None = None,
        lazy: bool = True,
        form: str | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        prior = _multiplicative_prior(as_domain(domain), form, start)
        super().__init__(prior, domain, rate=rate, lazy=lazy)


def _multiplicative_prior(domain: Domain, form: str | None, start: ArrayLike | None) -> Prior:
    if isinstance(domain, Simplex) and form in (None, "normalised"):
        return Multinomial(as_start(domain, start))
    if isinstance(domain, L1Ball) and form in (None, "plus-minus"):
        return SignedAxes(domain.radius, as_start(domain, start))
    if form == "unnormalised" or (form is None and (start is not None or domain.centre.min() > 0)):
        return Poisson(start)
    raise InputError(
        f'Exponentiated gradient has no form {form!r} on {domain!r}. "normalised" needs a Simplex '
        'and "plus-minus" an L1Ball; "unnormalised" keeps to the positive part of any domain.'
        if form is not None
        else f"Exponentiated gradient keeps its weights positive, but the centre of {domain!r} is "
        'not. Use an L1Ball for weights of both signs, or form="unnormalised" for the positive part.'
    )


class KrichevskyTrofimov(ExponentialWeights):
    """Predicts the probability (successes + ½)/(rounds + 1): a Beta(½, ½) prior on log loss.

    Regret against the best fixed probability is at most ½·ln T + ln 2, which is its `bound`.

    >>> import expweights as ew
    >>> ew.play(ew.KrichevskyTrofimov(), [[1], [1], [0]]).actions.ravel().round(4)
    array([0.5   , 0.75  , 0.8333])
    """

    def __init__(self) -> None:
        super().__init__(Beta(0.5, 0.5), Box(0.0, 1.0))
