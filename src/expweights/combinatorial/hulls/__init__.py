"""Entropy projections onto convex hulls of concepts, as kernels."""
