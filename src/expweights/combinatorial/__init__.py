"""Combinatorial games: learning to pick a subset, a route, a network or a ranking."""
