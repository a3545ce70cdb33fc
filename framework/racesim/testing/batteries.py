"""Standard batteries: a newcomer beside the built-in estimators, where each assumption fails in turn."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from racesim.contracts import OK, Fit, SampleFit
from racesim.design import FixedSSD
from racesim.errors import InputError, unknown_name
from racesim.estimators.hmm import HMM, BinnedHMM, GaussianHMM
from racesim.estimators.ssrt import IntegrationSSRT, MeanSSRT
from racesim.execution.adapters import as_estimator, estimator_name
from racesim.models import DwellSwitching, Outliers, Population, Race, Slowing
from racesim.runners import DDM, ExGaussian
from racesim.study import Study, one_at_a_time
from racesim.testing import examples

TRIES = 5
PEOPLE = 10


class Battery(NamedTuple):
    """`differences` are those between the people of a sample. Without any, pooling could only gain."""

    baseline: Callable[[], tuple[Any, Any]]
    differences: dict[str, Any]
    manipulations: dict[str, Any]
    rivals: dict[str, Any]
    replications: int
    answers: Callable[[Fit], bool]
    expected: str


def _both_states(name: str, fast: Any, slow: Any) -> dict[str, Any]:
    return {f"generator.states.fast{name}": fast, f"generator.states.slow{name}": slow}


def _ssrt(of_samples: bool) -> Battery:
    def around(mu: float) -> Any:
        return np.linspace(mu - 0.045, mu + 0.045, PEOPLE).round(3).tolist() if of_samples else mu

    return Battery(
        baseline=examples.stop_signal,
        differences={"stop.mu": around(0.2)},
        manipulations={
            "design.trials": [100, 200, 800],
            "generator.trigger_failure": [0.05, 0.1, 0.2],
            "generator.go_failure": [0.05, 0.15],
            "go RTs": {
                "skewed": {
                    "generator.go.drift[match=True]": 2.5,
                    "generator.go.threshold": 1.0,
                    "generator.go.drift[match=False]": 0.3,
                },
                "slow": {"generator.go.drift[match=True]": 3.0, "generator.go.threshold": 2.0},
            },
            "stopping": {
                "variable": {"generator.stop.mu": around(0.13), "generator.stop.tau": 0.1},
                "slow": {"generator.stop.mu": around(0.4)},
            },
            "design.deadline": [0.6],
            "generator.slowing": {"gradual": Slowing(per_trial=0.0005), "post-stop": Slowing(after_stop=0.1)},
            "generator.correlation": [-0.5, 0.5],
            "outliers": {
                "fast": {"generator.fast_guesses": Outliers(share=0.05, low=0.05, high=0.2)},
                "slow": {"generator.slow_outliers": Outliers(share=0.03, low=1.0, high=2.0)},
            },
            "delays": {
                "late start": {"design.ssd.start": 0.9},
                "fixed": {"design.ssd": FixedSSD([0.1, 0.2, 0.3, 0.4])},
            },
        },
        rivals={"integration": IntegrationSSRT(), "mean": MeanSSRT()},
        replications=500,
        answers=lambda fit: "ssrt" in fit.estimates,
        expected='an estimate named "ssrt", in seconds',
    )


def _strategies(of_samples: bool) -> Battery:
    states, slow = examples.strategies()[0].states, Outliers(share=0.01, low=2.0, high=5.0)
    person = "generator.model" if of_samples else "generator"
    return Battery(
        baseline=examples.strategies,
        differences={"time_scale": np.geomspace(0.8, 1.25, PEOPLE).round(3).tolist()},
        manipulations={
            "design.trials": [125, 1000],
            "generator.states.slow.rt.mean": [0.75, 1.2],
            "generator.stay": [0.6, 0.95],
            "spread": {
                "narrow": _both_states(".rt.sd", 0.067, 0.1),
                "wide": _both_states(".rt.sd", 0.133, 0.2),
            },
            "shares": {"75% fast": {"generator.shares": [0.75, 0.25]}},
            "outliers": {
                "slow": _both_states("", *(Race(go=state, slow_outliers=slow) for state in states.values()))
            },
            "dwell times": {"regular": {person: DwellSwitching(states=states, dwell=5, regularity=20)}},
            "shape": {
                "ex-Gaussian": _both_states(
                    ".rt",
                    ExGaussian(mu=0.52, sigma=0.06, tau=0.08),
                    ExGaussian(mu=0.78, sigma=0.09, tau=0.12),
                ),
                "diffusion": _both_states(
                    "", DDM(drift=1.0, boundary=0.9, t0=0.35), DDM(drift=1.5, boundary=1.5, t0=0.55)
                ),
            },
        },
        rivals={"hmm": HMM(states=2), "binned": BinnedHMM(states=2), "gaussian": GaussianHMM(states=2)},
        replications=200,
        answers=lambda fit: fit.states is not None,
        expected="rs.Fit(states=...) with each trial's state, 1 (fast) or 2 (slow)",
    )


# Built on demand, because some of their parts are slow to import.
BATTERIES = {"ssrt": _ssrt, "strategies": _strategies}


def battery(kind: str, estimator: Any, name: str | None = None) -> Study:
    """The `Study` that sets your estimator beside the built-in ones. Its report opens with the verdict.

    `kind` is "ssrt" or "strategies". `name` labels the estimator, by default as its function or class does.
    An estimator of a whole sample gets samples of ten people who differ, and is scored on their estimates.
    """
    if kind not in BATTERIES:
        raise unknown_name("battery", kind, BATTERIES)
    name = name or estimator_name(estimator).strip("<>")
    of_samples = as_estimator(estimator, name).whole_sample
    chosen = BATTERIES[kind](of_samples)
    name = f"my {name}" if name in chosen.rivals else name
    generator, design = chosen.baseline()
    if of_samples:
        generator = Population(model=generator, people=PEOPLE, parameters=chosen.differences)
    study = Study(
        title=f"Validating {name}",
        newcomer=name,
        notes=f"The {kind} battery: a baseline, and one departure from it at a time.",
        generator=generator,
        design=design,
        estimators={name: estimator, **chosen.rivals},
        sweep=one_at_a_time(chosen.manipulations),
        replications=chosen.replications // (PEOPLE if of_samples else 1),
        seed=1,
    )
    _require_answers(chosen, study.replace(sweep=None), name)
    return study


def _require_answers(chosen: Battery, study: Study, name: str) -> None:
    """An estimator that fails now and then is a result. One that never answers the question is bad input."""
    for replication in range(1, TRIES + 1):
        try:
            fit = study.replay(replication, estimator=name).fits[name]
            fits = list(fit.people.values()) if isinstance(fit, SampleFit) else [fit]
            if any(map(chosen.answers, fits)):
                return
            found = _instead(fits[0]) if fits else "It gave no person's fit"
        except Exception as error:
            found = f"It raised {type(error).__name__}: {error}"
    whose = ", for each person of an rs.SampleFit" if isinstance(study.generator, Population) else ""
    raise InputError(f"For this battery, {name} must return {chosen.expected}{whose}. {found.rstrip('.')}.")


def _instead(fit: Fit) -> str:
    return f"It gave {', '.join(fit.estimates) or 'nothing'}" if fit.status == OK else fit.status
