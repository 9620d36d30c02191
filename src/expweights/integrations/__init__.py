"""Adapters for other frameworks. Each module imports its framework, which is an optional extra."""
