"""Any exponential family, from its cumulant function alone."""

import math
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_finite, as_floats
from ..core.callbacks import VectorCallback, differences
from ..core.domains import Box, Domain
from ..core.domains.sets import project_with
from ..core.domains.tilt import Tilt
from ..core.errors import ConvergenceError, InputError
from ..core.jit import bind
from ..core.vectors import add_multiple, assign, dot, scale
from .base import Algorithm, Choices, MirrorAlgorithm, Prior
from .surrogates import require_linear


class CumulantKernel(Protocol):
    def value(self, natural: Floats) -> float: ...

    def gradient(self, natural: Floats, mean: Floats) -> None: ...


class _Function(NamedTuple):
    """A user's F(θ), or (F(θ), ∇F(θ)). Where it is undefined or overflows, it gives NaN."""

    function: Callable[[Floats], Any]

    def answer(self, natural: Floats) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self.function(natural.copy())
        except OverflowError:
            return math.nan, np.full_like(natural, math.nan)

    def value(self, natural: Floats) -> Floats:
        answer = self.answer(natural)
        value = answer[0] if isinstance(answer, tuple) else answer
        return as_floats(value, "The cumulant", ()).reshape(1)

    def gradient(self, natural: Floats) -> Any:
        if isinstance(answer := self.answer(natural), tuple):
            return answer[1]
        with np.errstate(all="ignore"):
            return differences(self.value, natural, 1e-3)[:, 0]


class _CalledCumulant(NamedTuple):
    values: VectorCallback
    gradients: VectorCallback

    def value(self, natural: Floats) -> float:
        assign(self.values.given, natural)
        self.values.call()
        return float(self.values.result[0])

    def gradient(self, natural: Floats, mean: Floats) -> None:
        assign(self.gradients.given, natural)
        self.gradients.call()
        assign(mean, self.gradients.result)


class _Differentiated(NamedTuple):
    """A cumulant, for a `Tilt`. Its covariance is the difference quotient of its mean."""

    cumulant: CumulantKernel
    scratch: Floats

    def mean(self, natural: Floats, tilt: Floats, mean: Floats) -> float:
        assign(self.scratch, natural)
        self.apply(self.scratch, tilt)
        self.cumulant.gradient(self.scratch, mean)
        noise = 1e-12 * abs(self.cumulant.value(self.scratch))
        return min(noise, 1e-6) + 1e-11 * min(math.sqrt(dot(mean, mean)), 1e100) + 1e-14

    def covariance(self, mean: Floats, matrix: Floats) -> None:
        top = 1e-8
        for i in range(mean.size):
            kept = self.scratch[i]
            self.scratch[i] += 1e-4
            self.cumulant.gradient(self.scratch, matrix[i])
            self.scratch[i] = kept
            add_multiple(matrix[i], -1.0, mean)
            scale(matrix[i], 1e4)
            top = max(top, matrix[i, i])
        for i in range(mean.size):
            matrix[i, i] = max(matrix[i, i], 0.0) * 1.001 + 1e-7 * top

    def apply(self, natural: Floats, tilt: Floats) -> None:
        add_multiple(natural, 1.0, tilt)


class _OwnFamily(NamedTuple):
    tilt: Any
    latest: Floats
    scratch: Floats

    def settle(self, natural: Floats, mean: Floats) -> None:
        self.tilt.project(natural)
        self.tilt.family.cumulant.gradient(natural, mean)
        assign(self.latest, natural)

    def cumulant(self, natural: Floats, mean: Floats) -> float:
        return float(self.tilt.family.cumulant.value(natural))

    def gap(self, natural: Floats, mean: Floats, gradient: Floats, rate: float) -> float:
        assign(self.scratch, natural)
        add_multiple(self.scratch, -rate, gradient)
        rise = self.cumulant(self.scratch, mean) - self.cumulant(natural, mean)
        return dot(mean, gradient) + rise / rate if rise == rise else math.inf

    def conjugate(self, mean: Floats) -> float:
        """Maximise ⟨θ, mean⟩ - F(θ). Any value from the latest θ's upward keeps the bound true."""
        from scipy.optimize import minimize

        def shortfall(natural: Floats) -> tuple[float, Floats]:
            slope = np.empty_like(mean)
            self.tilt.family.cumulant.gradient(natural, slope)
            return self.cumulant(natural, mean) - float(natural @ mean), slope - mean

        with np.errstate(all="ignore"):
            found = minimize(shortfall, self.latest, jac=True, method="L-BFGS-B", tol=1e-14)
        return float(np.fmax(-shortfall(self.latest)[0], -found.fun))


class Cumulant(Prior):
    """The exponential family with a convex cumulant F, whose member θ has the mean ∇F(θ).

    `function` takes θ and returns F(θ), which is then differentiated numerically on a scale of 1,
    or (F(θ), ∇F(θ)). A NamedTuple with methods `value(θ)` and `gradient(θ, out)` compiles. As a
    prior its mean is by default the domain's centre, if some member has that mean.
    """

    natural: Floats

    def __init__(self, function: Any, mean: ArrayLike | None = None) -> None:
        if not callable(function) and not all(hasattr(function, x) for x in ("value", "gradient")):
            raise InputError(f"cumulant must be a function of a vector, not {function!r}.")
        self.function = function
        self.mean = None if mean is None else as_finite(mean, "start", (None,)).copy()

    def _sample(self, rng: np.random.Generator, count: int) -> Floats:
        raise InputError("A cumulant gives no way to draw samples; use ew.Finite on a grid.")

    def kl(self, other: "Cumulant") -> float:
        self._require_like(other)
        if not all("natural" in vars(member) for member in (self, other)):
            raise InputError("kl needs a learner's own prior or posterior, such as learner.prior.")
        value = self.kernel(len(self.mean)).value
        moved = (self.natural - other.natural) @ self.mean
        return float(moved - value(self.natural) + value(other.natural))

    def algorithm(self, choices: Choices) -> Algorithm:
        require_linear(choices.surrogate, "A prior given by its cumulant")
        return _CumulantAlgorithm(self, choices)

    def kernel(self, d: int) -> CumulantKernel:
        if not callable(self.function):
            return self.function  # type: ignore[no-any-return]
        function = _Function(self.function)
        values = VectorCallback.of(function.value, "the cumulant", d, 1, finite=False)
        return _CalledCumulant(
            values, VectorCallback.of(function.gradient, "its gradient", d, d, finite=False)
        )

    def projection(self, domain: Domain) -> Tilt:
        d = domain.matrix_size()
        return Tilt.of(_Differentiated(self.kernel(d), np.zeros(d)), domain.mahalanobis(), d)

    def member(self, natural: Floats) -> Self:
        member = copy(self)
        member.natural, member.mean = natural.copy(), np.zeros_like(natural)
        self.kernel(len(natural)).gradient(natural, member.mean)
        return member

    def start_in(self, domain: Domain) -> "Cumulant | None":
        """Return the member that a learner starts from, if there is one."""
        mean = domain.centre if self.mean is None else domain.as_member(self.mean, "start")
        start = self.member_in(Box(mean, mean))
        # A mean on the edge of those possible is approached only as θ runs off to infinity.
        if self.mean is None and (start is None or _is_stuck(start)):
            return self.member_in(domain)
        return start

    def member_in(self, goal: Domain) -> "Cumulant | None":
        """Return a member with its mean in a set, searching from a θ at which F is defined."""
        for level in (0.0, -1.0, 1.0):
            natural = np.full(goal.dimension, level)
            if math.isfinite(self.kernel(goal.dimension).value(natural)):
                with suppress(ConvergenceError):
                    bind(project_with, self.projection(goal), natural)()
                    return self.member(natural)
                break
        return None


class ExponentialFamily(Cumulant):
    """The base class for a prior of your own. Write its `cumulant`, and for samples `draw`.

    Linear losses only ever weight a prior by exp⟨θ, w⟩. So a posterior is an object of your class
    with a `natural` parameter θ, a `mean`, `kl` and `sample`. A learner starts from the prior
    itself, tilted if its mean lies outside the domain.

    >>> import expweights as ew
    >>> class Dice(ew.ExponentialFamily):
    ...     def cumulant(self, theta):
    ...         return np.log(np.exp(np.outer(theta, np.arange(1, 7))).mean(axis=1)).sum()
    >>> learner = ew.ExponentialWeights(Dice(), ew.Box(1, [6, 3]))
    >>> learner.predict().round(4)
    array([3.5, 3. ])
    """

    mean: Any = None

    def __init__(self) -> None:
        pass

    @property
    def function(self) -> Any:
        return self.cumulant

    def cumulant(self, theta: Floats) -> Any:
        """Return ln E exp⟨θ, w⟩ under the prior, or that and its gradient."""
        raise InputError(f"{type(self).__name__} needs a method cumulant(self, theta).")

    def draw(self, theta: Floats, rng: np.random.Generator, count: int) -> ArrayLike:
        """Return `count` points, a row each, from the prior weighted by exp⟨θ, w⟩."""
        raise InputError(f"To sample, give {type(self).__name__} a draw(self, theta, rng, count).")

    def _sample(self, rng: np.random.Generator, count: int) -> Floats:
        drawn = self.draw(self.natural.copy(), rng, count)
        return as_finite(drawn, "What draw returned", (count, len(self.natural)))

    def start_in(self, domain: Domain) -> Cumulant | None:
        if "natural" not in vars(self):
            return self.member_in(domain)
        domain.as_member(self.mean, "The mean of a posterior that serves as a prior")
        return self


class _CumulantAlgorithm(MirrorAlgorithm):
    prior: Cumulant
    may_fail, fills_domain = True, False

    def __init__(self, prior: Cumulant, choices: Choices) -> None:
        domain, d = choices.domain, choices.domain.dimension
        start = prior.start_in(domain)
        if start is None:
            place = f"in {domain!r}" if prior.mean is None else "equal to start"
            raise InputError(f"The cumulant's gradient is nowhere {place}. Is it convex?")
        family = _OwnFamily(prior.projection(domain), start.natural.copy(), np.zeros(d))
        lazy = choices.is_lazy(not choices.has_constant_rate())
        self.kernel = self.mirror = choices.mirror(family, start.natural, lazy)
        self.prior = start

    def posterior(self, action: Floats) -> Cumulant:
        return self.prior.member(self.natural())


def _is_stuck(member: Cumulant) -> bool:
    """Tell whether some axis has lost nearly all the variance that it has at θ = 0."""

    def variances(natural: Floats) -> Floats:
        return differences(lambda at: member.member(at).mean, natural, 1e-2).diagonal()

    return bool((variances(member.natural) < 1e-8 * variances(0.0 * member.natural)).any())
