import numpy as np
import pytest

import expweights as ew
from tests.suite import Case, LearnerSuite

K = 11
PRIOR = np.arange(K) / np.arange(K).sum()  # The first expert is ruled out.

LEARNERS = {
    "hedge": lambda: ew.Hedge(K),
    "hedge-fixed": lambda: ew.Hedge(K, rate=0.7, prior=PRIOR),
    "hedge-greedy": lambda: ew.Hedge(K, rate=ew.falling(2.0), lazy=False),
    "adahedge": lambda: ew.AdaHedge(K),
    "squint": lambda: ew.Squint(K, prior=PRIOR),
}


def comparators(rng):
    return [*np.eye(K)[::-1], np.full(K, 1 / K), np.append(0, rng.dirichlet(np.ones(K - 1)))]


class TestExperts(LearnerSuite):
    @pytest.fixture(params=LEARNERS)
    def case(self, request):
        def losses(rng, rounds):
            return rng.random((rounds, K)) * np.linspace(1, 0.3, K)

        return Case(LEARNERS[request.param], losses, comparators)
