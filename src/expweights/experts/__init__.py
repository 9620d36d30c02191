"""Prediction with expert advice: a module per algorithm, each with its certificate."""
