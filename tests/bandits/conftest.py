import pytest

from tests.bandits.problems import LEARNERS


@pytest.fixture(params=LEARNERS)
def pairing(request):
    """A learner's class and a problem, for every pair that goes together."""
    return LEARNERS[request.param]
