"""`combine`: one call from a table of forecasts to a better forecast."""

from .combine import combine
from .result import Result

__all__ = ["Result", "combine"]
