"""Validating a newcomer: contract checks, and standard batteries beside the built-in estimators."""

from racesim.testing.batteries import battery
from racesim.testing.checks import ContractError
from racesim.testing.estimators import check_estimator
from racesim.testing.runners import check_runner

__all__ = ["ContractError", "battery", "check_estimator", "check_runner"]
