import numpy as np
import pytest
from click.testing import CliRunner

import racesim as rs
from racesim.cli import main


def median_method(data):
    return {"ssrt": data[data.ssd.isna()].rt.median() - data.ssd.mean()}


def group_mean(data):
    return {"mean_rt": data.groupby("participant").rt.mean().mean()}


group_mean.whole_sample = True

SOUND = [
    rs.IntegrationSSRT(),
    rs.MeanSSRT(),
    rs.BinnedHMM(states=2),
    rs.OrdinalHMM(states=2),
    rs.GaussianHMM(states=2),
    rs.HMM(states=2),
    rs.MaximumLikelihood(rs.rdex().model),
    rs.PosteriorMode(rs.rdex().model),
    median_method,
    group_mean,
]


@pytest.mark.parametrize("estimator", SOUND, ids=lambda each: getattr(each, "__name__", type(each).__name__))
def test_sound_estimators_pass(estimator):
    assert len(rs.check_estimator(estimator)) == 6


def fills_in_place(data):
    data["rt"] = data.rt.fillna(2.0)
    return median_method(data)


def seeds_globally(data):
    np.random.seed(1)  # noqa: NPY002
    return median_method(data)


class Remembers:
    def __init__(self):
        self.fastest = np.inf

    def fit(self, data, rng):
        self.fastest = np.fmin(self.fastest, data.rt.min())
        return rs.Fit(estimates={"t0": rs.Estimate(self.fastest)})


BROKEN = {
    "changes its data": (fills_in_place, "trials differ after the fit"),
    "seeds globally": (seeds_globally, "global state of `np.random`"),
    "samples globally": (lambda data: {"x": data.rt.sample(frac=1, replace=True).mean()}, "global state"),
    "own generator": (lambda data: {"x": np.random.default_rng().random()}, "equal `rng`s differ"),
    "remembers": (Remembers(), "depends on the fits before it"),
    "returns a number": (lambda data: 0.2, "returns a dict"),
    "always NaN": (lambda data: {"x": np.nan}, "all is NaN"),
    "interval backwards": (lambda data: {"x": (0.2, 0.3, 0.1)}, "runs backwards"),
    "too few states": (lambda data: rs.Fit(states=np.ones(len(data) - 1, dtype=int)), "for each of the 400"),
    "row label 0": (lambda data: {"x": data.trial[0]}, "index does not start at 0"),
    "needs stop trials": (
        lambda data: {"x": data.ssd.dropna().iloc[0]},
        "With no stop trials it raises IndexError",
    ),
    "infinite": (
        lambda data: {"x": 1 / data.rt.round(6).diff().abs().max()},
        "With equal RTs: The estimate of 'x' is infinite",
    ),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_estimator_fails_first_for_the_right_reason(name):
    estimator, reason = BROKEN[name]
    before = np.random.get_state()[1:3]  # noqa: NPY002
    with pytest.raises(rs.ContractError) as caught:
        rs.check_estimator(estimator)
    assert reason in str(caught.value).splitlines()[0]
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


@pytest.mark.parametrize(
    ("name", "status", "text"),
    [
        ("sound", 0, "All 6 checks passed"),
        ("runner", 0, "All 11"),
        ("broken", 1, "FAIL"),
        ("sond", 2, "'sound'"),
    ],
)
def test_the_command(tmp_path, name, status, text):
    file = tmp_path / "mine.py"
    file.write_text(
        "import racesim as rs\n"
        "runner = rs.Wald(drift=3, threshold=1)\n"
        "def sound(data): return {'rt': data.rt.mean()}\n"
        "def broken(data): return {'rt': data.rt.dropna().iloc[0]}\n"
    )
    result = CliRunner().invoke(main, ["check", f"{file}:{name}"])
    assert (result.exit_code, text in result.output) == (status, True), result.output
