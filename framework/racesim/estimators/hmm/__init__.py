"""Hidden Markov models that find the strategies behind a person's trials."""

from racesim.estimators.hmm.classic import BinnedHMM, GaussianHMM, OrdinalHMM
from racesim.estimators.hmm.emissions.emission import Emission
from racesim.estimators.hmm.recommended import HMM
from racesim.estimators.hmm.whole_sample import HierarchicalHMM

__all__ = ["HMM", "BinnedHMM", "Emission", "GaussianHMM", "HierarchicalHMM", "OrdinalHMM"]
