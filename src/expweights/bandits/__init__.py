"""Linear bandits: learning when only the loss of the action taken is seen."""
