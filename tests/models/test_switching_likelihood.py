from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import racesim as rs

KUCHARSKY = Path(__file__).parents[3] / "shared/data/kucharsky2021"
TRIALS = 7
SIDES = {"stimulus": ["left", "right"], "cue": ["speed", "care"]}
DESIGN = rs.Design(trials=TRIALS, factors=SIDES, covariates={"payoff": stats.norm()}, deadline=0.9)
STOPPING = rs.with_changes(DESIGN, {"stop_share": 3 / TRIALS, "ssd": [0.1, 0.3]})

T0 = rs.formula(lambda t0: t0, t0=0.15)
STOP = rs.ExGaussian(mu=0.18, sigma=0.03, tau=0.04)
WALDS = rs.Wald(drift=rs.by("match", values={True: 3.0, False: 1.0}), threshold=1.2, t0=T0)
PLAIN = {
    "a": rs.Choice(rt=rs.ShiftedWald(mean=0.55, sd=0.15, skew=1.0), accuracy=0.7),
    "b": rs.DDM(drift=rs.by("cue", values={"speed": 1.0, "care": 2.0}), boundary=1.4, t0=T0),
    "c": rs.Race(go=WALDS, go_failure=0.05),
}
TWO = {name: PLAIN[name] for name in "ab"}
RACES = {
    "on": rs.Race(go=WALDS, stop=STOP, trigger_failure=0.05),
    "off": rs.Race(go=rs.with_changes(WALDS, {"threshold": 1.8}), stop=STOP, trigger_failure=0.6),
}
MATRIX = np.array([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.05, 0.25, 0.7]])


def long_run(matrix):
    return np.linalg.matrix_power(np.array(matrix), 500)[0]


def markov(first, matrix_at):
    """The probability of a path, given the matrix that leads to each trial."""
    return lambda path, data: (
        first(data)[path[0]]
        * np.prod([matrix_at(data.iloc[t])[path[t - 1]][path[t]] for t in range(1, len(path))])
    )


def constant(matrix, first=None):
    return markov(lambda data: long_run(matrix) if first is None else first, lambda row: matrix)


def tilted(shares, row):
    weighted = np.array(shares) * np.exp([0, 0.8 * row["payoff"]])
    return weighted / weighted.sum(axis=-1, keepdims=True)


def by_cue_and_payoff(row):
    a, b = {"speed": 0.9, "care": 0.4}[row["cue"]], special.expit(1 + 0.5 * row["payoff"])
    return [[a, 1 - a], [1 - b, b]]


def runs(means, regularity, following):
    extra = [stats.nbinom(regularity, regularity / (regularity + mean - 1)) for mean in means]
    lengths = np.arange(TRIALS)
    pmf, sf = [own.pmf(lengths) for own in extra], [own.sf(lengths - 1) for own in extra]

    def probability(path, data):
        *whole, last = np.split(path, np.flatnonzero(np.diff(path)) + 1)
        onward = [following[run[0]][after[0]] for run, after in zip(whole, [*whole, last][1:], strict=True)]
        ended = [pmf[run[0]][len(run) - 1] for run in whole]
        return np.prod(ended + onward) * sf[last[0]][len(last) - 1] / len(means)

    return probability


NEXT = [[0, 0.8, 0.2], [0.5, 0, 0.5], [0.1, 0.9, 0]]
CASES = {
    "one stay": (rs.MarkovSwitching(states=TWO, stay=0.8), constant([[0.8, 0.2], [0.2, 0.8]])),
    "shares": (
        rs.MarkovSwitching(states=TWO, stay=0.8, shares=[0.75, 0.25]),
        constant([[0.9, 0.1], [0.3, 0.7]]),
    ),
    "a matrix": (rs.MarkovSwitching(states=PLAIN, transitions=MATRIX), constant(MATRIX)),
    "a first state": (
        rs.MarkovSwitching(states=PLAIN, transitions=MATRIX, first=[0.2, rs.fixed(0.1), 0.7]),
        constant(MATRIX, [0.2, 0.1, 0.7]),
    ),
    "covariates": (
        rs.MarkovSwitching(states=TWO, stay=[0.9, 0.7], covariates={"payoff": {"b": 0.8}}),
        markov(
            lambda data: tilted([0.75, 0.25], data.iloc[0]), lambda row: tilted([[0.9, 0.1], [0.3, 0.7]], row)
        ),
    ),
    "formulas": (
        rs.MarkovSwitching(
            states=TWO,
            stay={
                "a": rs.by("cue", values={"speed": 0.9, "care": 0.4}),
                "b": rs.formula(
                    lambda payoff, base, gain: base + gain * payoff, base=1, gain=0.5, link="logit"
                ),
            },
            first={"b": 0.3},
        ),
        markov(lambda data: [0.7, 0.3], by_cue_and_payoff),
    ),
    "stop trials": (rs.MarkovSwitching(states=RACES, stay=[0.9, 0.7]), constant([[0.9, 0.1], [0.3, 0.7]])),
    "dwell times": (
        rs.DwellSwitching(states=TWO, dwell={"a": 2, "b": 3.5}, regularity=4.5),
        runs([2, 3.5], 4.5, [[0, 1], [1, 0]]),
    ),
    "runs in an order": (
        rs.DwellSwitching(states=PLAIN, dwell=1.4, regularity=30, transitions=NEXT),
        runs([1.4] * 3, 30, NEXT),
    ),
    "a schedule": (
        rs.ScheduledSwitching(states=TWO, schedule=["a", "a", "b"], per="trial"),
        lambda path, data: float(list(path) == [0, 0, 1, 0, 0, 1, 0][: len(path)]),
    ),
}
each_case = pytest.mark.parametrize(("model", "probability"), CASES.values(), ids=CASES)


def session(model, seed=1, **changes):
    design = STOPPING if "on" in model.states else DESIGN
    return model.simulate(rs.with_changes(design, changes), seed)


def by_brute_force(model, probability, data):
    """The paths, their prior probabilities, and each trial's likelihood on each."""
    races = [
        rs.Race(go=state) if not isinstance(state, rs.Race) else state for state in model.states.values()
    ]
    densities = np.exp([race.log_likelihood(data) for race in races])
    paths = np.array(list(product(range(len(races)), repeat=len(data))))
    rows = [dict(row) for _, row in data.iterrows()]
    table = type("Rows", (), {"iloc": rows})
    return paths, np.array([probability(path, table) for path in paths]), densities[paths, range(len(data))]


@each_case
def test_the_likelihood_is_the_sum_over_all_paths(model, probability):
    simulation = session(model)
    data = simulation.trials
    paths, priors, densities = by_brute_force(model, probability, data)
    so_far = np.log(priors @ np.cumprod(densities, axis=1))
    np.testing.assert_allclose(model.log_likelihood(data), np.diff(so_far, prepend=0), atol=1e-8)

    likelihood = model.likelihood(data)
    values, joint = likelihood.own_values(), priors * densities.prod(axis=1)
    assert likelihood(values)[0] == pytest.approx(so_far[-1], abs=1e-8)
    in_state = np.array([joint @ (paths == state) for state in range(len(model.states))]).T / joint.sum()
    np.testing.assert_allclose(likelihood.state_probabilities(values), in_state, atol=1e-9)
    others = [priors @ np.delete(densities, trial, axis=1).prod(axis=1) for trial in range(TRIALS)]
    np.testing.assert_allclose(likelihood.held_out(values), np.log(joint.sum() / others), atol=1e-7)


@each_case
@pytest.mark.parametrize("options", [{}, {"kind": "robust", "cut_offs": (0.35, 0.8)}])
def test_the_gradient_is_that_of_differences(model, probability, options):
    likelihood = model.likelihood(session(model, trials=10 * TRIALS).trials, **options)
    values = np.array([entry.value or 0.02 for entry in likelihood.parameters])
    steps = 1e-6 * np.eye(len(values))
    differences = [(likelihood(values + step)[0] - likelihood(values - step)[0]) / 2e-6 for step in steps]
    np.testing.assert_allclose(likelihood(values)[1], differences, rtol=2e-4, atol=2e-4)


@each_case
def test_parameters_have_one_name_in_truths_changes_and_fits(model, probability):
    simulation = session(model)
    entries = model.likelihood(simulation.trials).parameters
    changes = {entry.name: 0.9 * entry.value for entry in entries if not entry.name.startswith("states.a.")}
    assert {entry.name: entry.value for entry in entries}.items() <= simulation.truth.values.items()
    changed = session(rs.with_changes(model, changes)).truth.values
    assert {name: changed[name] for name in changes} == pytest.approx(changes)


def test_the_ceiling_under_dwell_times_is_the_most_probable_state():
    model, probability = CASES["dwell times"]
    for seed in range(5):
        simulation = session(model, seed)
        paths, priors, densities = by_brute_force(model, probability, simulation.trials)
        joint = priors * densities.prod(axis=1)
        is_b = joint @ paths > joint.sum() / 2
        assert len(set(zip(is_b, simulation.truth.best_states, strict=True))) == len(set(is_b))


def test_a_stretched_person_has_the_density_of_stretched_times():
    model = CASES["stop trials"][0]
    data = session(model).trials
    times = ["rt", "ssd", "deadline"]
    slower = rs.with_changes(model, {"time_scale": 2}).log_likelihood(data.assign(**2 * data[times]))
    np.testing.assert_allclose(slower, model.log_likelihood(data) - np.log(2) * data["rt"].notna())


def test_a_trial_that_no_state_allows_is_named():
    model = rs.MarkovSwitching(states={"b": PLAIN["b"], "c": PLAIN["c"]}, stay=0.8)
    data = session(model).trials
    data.loc[3, "rt"] = 0.1
    likelihood = model.likelihood(data)
    assert likelihood(likelihood.own_values())[0] == -np.inf
    assert "Trial 4 has an RT of 0.1 s" in likelihood.why_impossible(likelihood.own_values())


@pytest.mark.parametrize(
    "chain",
    [
        {"stay": [0.9, 0.7, 0.5], "first": [0.2, 0.3, 0.5], "covariates": {"payoff": {"b": 0.5, "c": -1}}},
        {"transitions": MATRIX},
        {"stay": 0.8, "shares": [0.5, 0.3, 0.2]},
    ],
)
def test_states_that_change_places_leave_the_likelihood_as_it_is(chain):
    states = {
        name: rs.DDM(drift=drift, boundary=1.2, t0=T0) for name, drift in zip("abc", [0, 1, 3], strict=True)
    }
    model = rs.MarkovSwitching(states=states, **chain)
    likelihood = model.likelihood(session(model, trials=70).trials)
    values = likelihood.own_values()
    assert likelihood.swappable == [(0, 1), (0, 2), (1, 2)]
    for pair in likelihood.swappable:
        swapped = likelihood.swapped(values, pair)
        assert likelihood(swapped)[0] == pytest.approx(likelihood(values)[0]) and (swapped != values).any()


def switching_lba(truth):
    def state(name):
        drift = rs.by("match", values={True: truth[f"drift_{name}"], False: 1 - truth[f"drift_{name}"]})
        return rs.LBA(
            drift=drift, drift_sd=truth["drift_sd"], threshold=truth[f"threshold_{name}"], t0=truth["t0"]
        )

    names = ["controlled", "guessing"]
    return rs.MarkovSwitching(
        states={name: state(name) for name in names},
        stay={name: truth[f"stay_{name}"] for name in names},
        first={"controlled": truth["first_controlled"]},
    )


@pytest.mark.skipif(not KUCHARSKY.exists(), reason="needs the shared data")
def test_the_published_data_sets_have_their_log_likelihoods():
    people = pd.read_csv(KUCHARSKY / "trials.csv.gz").groupby("participant")
    for truth in pd.read_csv(KUCHARSKY / "truths.csv")[::25].to_dict("records"):
        terms = switching_lba(truth).log_likelihood(people.get_group(truth["participant"]))
        assert terms.sum() == pytest.approx(truth["loglik"], abs=1e-5)
