"""The public names: each package's `__all__`, gathered for `racesim` to hand out."""

# ruff: noqa: F401, F403
from racesim.contracts import (
    Contaminant,
    Controller,
    Estimate,
    Estimator,
    Fit,
    Generator,
    GoSide,
    Likelihood,
    People,
    Responses,
    SampleFit,
    SampleSimulation,
    ScoredGoSide,
    Simulation,
    TrialKind,
    Truth,
)
from racesim.design import *
from racesim.diagnostics import *
from racesim.errors import InputError
from racesim.estimators.bayes import *
from racesim.estimators.comparison import *
from racesim.estimators.hierarchical import *
from racesim.estimators.hmm import *
from racesim.estimators.presets import beests, rdex
from racesim.estimators.ssrt import *
from racesim.fitted import Fitted
from racesim.fitting import *
from racesim.inference import *
from racesim.io import *
from racesim.metrics import *
from racesim.models import *
from racesim.parameters import *
from racesim.planning import *
from racesim.report import *
from racesim.report.figures.posteriors import (
    plot_comparison,
    plot_convergence,
    plot_repeated_fits,
    plot_shrinkage,
)
from racesim.report.figures.predictions import (
    plot_predictive_cdfs,
    plot_predictive_inhibition,
    plot_predictive_people,
)
from racesim.runners import *
from racesim.study import *
from racesim.testing import *
from racesim.trials import Schedule

PUBLIC_NAMES = sorted(name for name in dir() if not name.startswith("_"))
