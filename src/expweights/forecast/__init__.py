"""Combining forecasts held in arrays: losses, rules, the event loop and saved state."""
