import numpy as np
import pytest

from tests.suite import Case, LearnerSuite


class TestBandits(LearnerSuite):
    # Their bounds hold in expectation, which test_regret.py checks.
    test_the_certificate_holds_as_the_rounds_go_by = None

    @pytest.fixture
    def case(self, pairing):
        learner, problem = pairing
        return Case(
            make=lambda: learner(problem.actions, seed=7),
            rows=lambda rng, rounds: problem.fit(rng.normal(size=(rounds, problem.d))),
            comparators=lambda rng: [problem.best(problem.stochastic(rng, 3))],
            heard=np.dot,
            bound_is_sure=False,
            rounds=200,
        )
