"""People who switch between hidden states."""
