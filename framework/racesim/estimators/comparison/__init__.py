"""How well a fitted race predicts: information criteria and marginal likelihoods."""

from racesim.estimators.comparison.scored import WithCriteria

__all__ = ["WithCriteria"]
