"""Convex sets for a learner to play in, and their projections."""

from .polytope import Polytope
from .sets import Ball, Box, Domain, L1Ball, Orthant, Reals, Simplex

__all__ = ["Ball", "Box", "Domain", "L1Ball", "Orthant", "Polytope", "Reals", "Simplex"]
