"""The likelihood of a race, with its gradient."""
