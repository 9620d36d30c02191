"""Thin adapters for other frameworks, each an optional extra."""
