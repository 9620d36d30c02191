"""The parts that every family of learners is built from."""
