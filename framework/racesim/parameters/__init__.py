"""Parameters: their domains, their names, and how they vary over a design."""

from racesim.parameters.domains import NON_NEGATIVE, POSITIVE, PROBABILITY, REAL, SHARE, Domain
from racesim.parameters.fields import model, parameter
from racesim.parameters.formulas import formula, linear
from racesim.parameters.paths import with_changes
from racesim.parameters.values import Value, by, fixed

__all__ = [
    "NON_NEGATIVE",
    "POSITIVE",
    "PROBABILITY",
    "REAL",
    "SHARE",
    "Domain",
    "Value",
    "by",
    "fixed",
    "formula",
    "linear",
    "model",
    "parameter",
    "with_changes",
]
