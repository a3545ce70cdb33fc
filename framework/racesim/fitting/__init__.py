"""Real data: describing them, fitting them person by person, and making a study of them.

Designs, generators and checks are imported where they are used, so that a quick command loads no Numba.
"""

from racesim.fitting.describing import describe_trials, inhibition_function
from racesim.fitting.designs import infer_design
from racesim.fitting.fits import Fits
from racesim.fitting.fitting import fit_trials

__all__ = ["Fits", "describe_trials", "fit_trials", "infer_design", "inhibition_function"]
