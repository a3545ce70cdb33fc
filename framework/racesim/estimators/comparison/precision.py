"""The Monte Carlo error of a mean over Markov chains."""

import numpy as np

from racesim.arrays import Floats
from racesim.inference.diagnostics import diagnose


def effective_size(series: Floats) -> float:
    """`series` is chains by draws. It never counts for more than independent draws would."""
    return float(np.fmin(diagnose(series[None]).bulk[0], series.size))


def error_of_mean(series: Floats) -> float:
    return float(series.std(ddof=1) / np.sqrt(effective_size(series)))
