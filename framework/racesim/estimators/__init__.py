"""Estimators: each turns trials into named estimates, and never sees the truth."""

# ruff: noqa: F403
from racesim.estimators import bayes, comparison, hierarchical, hmm, ssrt
from racesim.estimators.bayes import *
from racesim.estimators.comparison import *
from racesim.estimators.hierarchical import *
from racesim.estimators.hmm import *
from racesim.estimators.ssrt import *

__all__: list[str] = []
__all__ += bayes.__all__
__all__ += comparison.__all__
__all__ += hierarchical.__all__
__all__ += hmm.__all__
__all__ += ssrt.__all__
