"""The Beta prior on a probability. Under log loss at rate 1 it gives Krichevsky-Trofimov."""

from ..jit import inline
from ..lanes import Lanes


@inline
def beta_mean(lead: Lanes, trials: float, shape: float) -> Lanes:
    """Return the posterior mean of 2p - 1 from a Beta(shape, shape) prior on p.

    `lead` is the number of successes less the number of failures in `trials` outcomes.
    """
    return lead * (1.0 / (trials + 2.0 * shape))
