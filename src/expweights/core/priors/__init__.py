"""Priors: what the engine's natural parameter means, family by family."""
