"""The arrays that the kernels of a sample's posterior share.

A person's *variables* are their parameters, on the linked scale, and then their shared effects. The
population's *hypers* are its coefficients, and then the scales of the parameters and of the effects.
"""

from typing import NamedTuple

from racesim.arrays import Floats, Integers

# The rows of `hypers`: a value, its derivative by its coordinate, and the density's by the value.
VALUE, STRETCH, SLOPE = range(3)
# The rows of `mapped`, whose columns are a person's variables in the order of that person's map.
# A bar is the density's derivative by something.
PULL, MEAN, SD, LOWER, UPPER, IMAGE, LINKED, BAR, MEAN_BAR, SD_BAR, PULL_BAR = range(11)
BY_Z, BY_LOWER, BY_UPPER, MASS_BY_LOWER, MASS_BY_UPPER = range(11, 16)
# The rows of `own`, whose columns are the variables in the population's order.
VARIABLE, LOCATION, SCALE, PRIOR_PULL, UNLINKING, VARIABLE_BAR, LOCATION_BAR, SCALE_BAR, SPARE = range(9)


class Joint(NamedTuple):
    likelihoods: Integers  # person: a C function and its context
    parameters: Integers  # parameter: its place in `values`, and its link
    bounds: Floats
    untied_loadings: Floats
    tied_cells: Floats
    scale_of: Integers
    owners: Integers
    weights: Floats
    coefficient_priors: Floats
    scale_means: Floats
    knees: Floats
    orders: Integers  # person: the variables, in the order of the map
    curvatures: Floats  # the approximation, in that order, is
    pulls: Floats  # pulls x - x curvatures x / 2
    hypers: Floats
    loadings: Floats
    loadings_bar: Floats
    precision: Floats  # of the variables in the population, but for truncation
    precision_bar: Floats
    values: Floats  # person: the likelihood's last argument,
    slopes: Floats  # its gradient there
    log_likelihoods: Floats  # and its value
    factor: Floats
    factor_bar: Floats
    mapped: Floats
    own: Floats
