"""Hidden Markov models that find the strategies behind a person's trials."""

from racesim.estimators.hmm.classic import BinnedHMM, GaussianHMM, OrdinalHMM
from racesim.estimators.hmm.emissions.contract import Emission
from racesim.estimators.hmm.hierarchical.estimator import HierarchicalHMM
from racesim.estimators.hmm.recommended import HMM

__all__ = ["HMM", "BinnedHMM", "Emission", "GaussianHMM", "HierarchicalHMM", "OrdinalHMM"]
