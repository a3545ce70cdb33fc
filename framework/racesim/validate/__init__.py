"""Validating a newcomer: contract checks, and standard batteries beside the built-in estimators."""

from racesim.validate.batteries import battery
from racesim.validate.checks import ContractError
from racesim.validate.estimators import check_estimator
from racesim.validate.runners import check_runner

__all__ = ["ContractError", "battery", "check_estimator", "check_runner"]
