"""Concept classes: what a learner may pick from, in the user's own terms."""
