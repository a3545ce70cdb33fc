"""Real data: describing them, fitting them person by person, and making a study of them.

Designs, generators and checks are imported where they are used, so that a quick command loads no Numba.
"""

from racesim.fitting.describing import describe_trials, inhibition_function
from racesim.fitting.designs import infer_design
from racesim.fitting.fits import Fits
from racesim.fitting.fitting import fit_trials
from racesim.report.fit_description import plot_inhibition, plot_staircases
from racesim.report.fit_figures import plot_fit_accuracy, plot_fit_estimates, plot_state_behaviour

__all__ = [
    "Fits",
    "describe_trials",
    "fit_trials",
    "infer_design",
    "inhibition_function",
    "plot_fit_accuracy",
    "plot_fit_estimates",
    "plot_inhibition",
    "plot_staircases",
    "plot_state_behaviour",
]
