"""Files and data frames: turning a table into rounds, and results back into that table."""
