"""Tables of each kind of study, made up directly, so that the reports are tested without any model."""

import numpy as np
import pandas as pd
import pytest

import racesim as rs

DEFAULTS = {"lower": np.nan, "upper": np.nan, "on_bound": False, "rank": np.nan, "draws": 0, "notes": ""}


def rows(estimator, target, truth, estimate, **columns):
    """From arrays of conditions x replications x people."""
    condition, replication, person = np.indices(estimate.shape)
    columns = DEFAULTS | {"status": "ok", "truth": truth, "estimate": estimate} | columns
    columns |= {"condition": condition, "replication": replication, "participant": person + 1}
    flat = {name: np.broadcast_to(values, estimate.shape).ravel() for name, values in columns.items()}
    return pd.DataFrame(flat).assign(estimator=estimator, target=target)


def tables(parts, conditions=None, **fields):
    text = dict.fromkeys(["estimator", "target", "status", "notes"], "category")
    conditions = pd.DataFrame(index=[0]) if conditions is None else pd.DataFrame(conditions)
    estimates = pd.concat(parts, ignore_index=True).astype(text)
    return rs.StudyTables(estimates=estimates, conditions=conditions, **fields)


def strategies(rng):
    conditions = {
        "manipulation": ["baseline", "trials", "trials", "stay", "stay"],
        "level": ["", "125", "1000", "0.7", "0.9"],
        "design.trials": [500, 125, 1000, 500, 500],
        "generator.stay": [0.8, 0.8, 0.8, 0.7, 0.9],
    }
    shape, parts = (5, 40, 1), []
    ceiling = rng.normal(0.95, 0.01, shape)
    for name, loss in {"binned": 0.02, "gaussian": 0.06}.items():
        parts.append(rows(name, "state", ceiling, ceiling - rng.exponential(loss, shape), lower=0.53))
        for target in ("states", "states_bic", "states_aic"):
            parts.append(rows(name, target, 2.0, 1.0 + rng.binomial(3, 0.3 + 5 * loss, (1, 40, 1))))
    state = 1 + np.cumsum(rng.random(300) < 0.2) % 2
    fitted = np.where(rng.random(300) < 0.1, 3 - state, state)
    example = {"rt": 0.3 * state + rng.wald(0.3, 3, 300), "true_state": state, "fitted_state[binned]": fitted}
    return tables(parts, conditions, example=pd.DataFrame(example))


def recovery(rng, people=5, replications=100, cells=2):
    names = [f"go.drift[difficulty=level{cell},match=True]" for cell in range(cells)]
    shape, parts = (1, replications, people), []
    shared = rng.normal(size=shape)
    for name in ["go.t0", *names, "ssrt"]:
        truth = rng.normal(1, 0.2, people)
        estimate = truth + 0.05 * (shared + rng.normal(size=shape))
        if name == "go.t0":
            estimate[0, ::3, 1] -= 0.7
        parts.append(rows("bayes", name, truth, estimate, lower=estimate - 0.14, upper=estimate + 0.14))
    parts.append(rows("bayes", "log_likelihood", shared, shared + 1, rank=0.5, draws=99))
    return tables(parts)


def factorial(rng):
    levels = {
        "design.trials": [100, 200, 400, 800],
        "generator.tau": [0.05, 0.1],
        "generator.lapse": range(7),
    }
    grid = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    trials, tau, lapse = grid.to_numpy().T[..., None, None]
    noise = rng.normal(size=(len(grid), 30, 1)) * 0.3 / np.sqrt(trials)
    status = np.where(rng.random(noise.shape) < 0.01, "error: <too few> stop trials", "ok")
    parts = [
        rows("integration", "ssrt", 0.2, 0.2 + noise + 0.002 * lapse, status=status),
        rows("mean", "ssrt", 0.2, 0.2 + noise + 0.3 * tau, notes="few stop trials"),
    ]
    truths = rows("", "design.ssd_at_lower", 0.25, noise)
    return tables(parts, grid, truths=truths)


def candidates(rng):
    extra = np.array([0, 12])[:, None, None] + rng.normal(-2, 3, (2, 50, 1))
    parts = [
        rows(name, criterion, np.nan, sign * score)
        for name, score in {"plain": extra, "lapses": 0 * extra}.items()
        for criterion, sign in {"waic": 1, "log_marginal_likelihood": -1}.items()
    ]
    return tables(parts, {"generator": ["plain", "lapses"]})


def calibration(rng):
    truth = rng.normal(size=(1, 300, 1))
    parts = [
        rows("sampler", name, truth, truth + rng.normal(size=truth.shape), rank=rank / 99, draws=99)
        for name, rank in {
            "a": rng.integers(100, size=truth.shape),
            "b": rng.binomial(99, 0.5, truth.shape),
        }.items()
    ]
    return tables(parts)


@pytest.fixture
def made_up():
    kinds = {kind.__name__: kind for kind in (strategies, recovery, factorial, candidates, calibration)}
    return lambda kind: kinds[kind](np.random.default_rng(0))
