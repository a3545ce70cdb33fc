"""Hidden Markov models that find the strategies behind a person's trials."""

from racesim.estimators.hmm.classic import BinnedHMM, GaussianHMM, OrdinalHMM

__all__ = ["BinnedHMM", "GaussianHMM", "OrdinalHMM"]
