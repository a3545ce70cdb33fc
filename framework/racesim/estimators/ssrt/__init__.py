"""Stop-signal reaction time without a model of the runners."""

from racesim.estimators.ssrt.methods import IntegrationSSRT, MeanSSRT

__all__ = ["IntegrationSSRT", "MeanSSRT"]
