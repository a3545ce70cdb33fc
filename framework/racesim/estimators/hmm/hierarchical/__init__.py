"""A hidden Markov model of a whole sample."""
