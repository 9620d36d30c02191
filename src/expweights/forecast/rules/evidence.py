"""Put off a costly fit to fading sums, and their fading, until enough new rows have come."""

from ...core.jit import inline
from ...core.kernels import Scalars

PATIENCE = 0.023  # Not round, so that rounding decides no ties.
"""Fitting is the main cost. It waits until the evidence has grown by this share."""


class Evidence(Scalars):
    used: float = 0.0  # The weight of the rows behind the last fit.
    new: float = 0.0
    retention: float = 1.0  # The forgetting that is yet to be applied.


@inline
def fade(evidence: Evidence, retention: float) -> bool:
    """Let the past fade, and tell whether it is time to fit again."""
    evidence.retention *= retention
    return evidence.new > PATIENCE * evidence.used


@inline
def start_fit(evidence: Evidence) -> float:
    """Count all the rows as used, and return the factor by which the caller must fade its sums."""
    retention = evidence.retention
    evidence.used = retention * (evidence.used + evidence.new)
    evidence.new, evidence.retention = 0.0, 1.0
    return retention
