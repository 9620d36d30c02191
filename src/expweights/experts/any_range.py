"""The public wrapper that extends a learner for losses in [0, 1] to losses of any size."""

from copy import deepcopy
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.learner import Learner
from .base import ExpertLearner, Restartable, as_prior
from .coin_betting import CoinBetting
from .iprod import IProd
from .python_learners import PythonLearnerPool
from .scaling import Clipped
from .squint import Squint


class AnyRange(ExpertLearner):
    """Extend a new expert learner, your own included, from losses in [0, 1] to losses of any size.

    Regrets are measured in units of the largest so far, so multiplying all losses by a constant
    changes no weight. A regret that sets a new record is clipped, and the certificate pays for that.
    `AnyRange(Squint(k))` is Squint+L. The learner passed in is copied, not changed. There is a
    certificate around `Squint`, `CoinBetting` and `IProd` on a grid, which can change their units.

    Around a combinatorial learner the result is of that learner's class, with all its methods.

    >>> learner = AnyRange(Squint(2))
    >>> for _ in range(50):
    ...     learner.update([1e6, 3e6])
    >>> learner.predict().round(2)
    array([0.98, 0.02])
    """

    def __new__(cls, learner: Any = None) -> Any:
        if isinstance(learner, Learner) and learner.rounds:
            raise InputError("AnyRange takes a new learner; this one has already been updated.")
        if isinstance(learner, Learner) and hasattr(learner, "_for_any_range"):
            return learner._for_any_range()
        return super().__new__(cls)

    def __init__(self, learner: Any) -> None:
        if isinstance(learner, type) or not all(hasattr(learner, x) for x in ("predict", "update")):
            raise InputError(f"AnyRange takes an expert learner, as ew.Squint(5), not {learner!r}.")
        learner = deepcopy(learner)
        if isinstance(learner, Learner) and not _weighs_experts(learner):
            raise InputError(
                f"AnyRange takes an expert or combinatorial learner, not {learner!r}. Convex "
                "learners take gradients of any size already, and bandits take loss_range=."
            )
        if type(learner) in (Squint, IProd, CoinBetting) and isinstance(
            learner.weigher, Restartable
        ):
            super().__init__(Clipped.of(learner.weigher), learner.prior)
        else:
            k = np.size(learner.predict())
            weigher = PythonLearnerPool(_SameLearner(learner)).weigher(k)
            super().__init__(Clipped.of(weigher), as_prior(k, None))


def _weighs_experts(learner: Learner) -> bool:
    return learner.takes_gradients and abs(float(learner.predict().sum()) - 1.0) < 1e-6


class _SameLearner:
    def __init__(self, learner: Any) -> None:
        self.learner = learner

    def __call__(self, k: int) -> Any:
        return self.learner
