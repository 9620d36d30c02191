"""Online convex optimisation: recipes over the Exponential Weights engine."""
