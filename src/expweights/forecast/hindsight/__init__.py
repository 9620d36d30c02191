"""Oracles: the best that could have been done with every outcome known in advance."""
