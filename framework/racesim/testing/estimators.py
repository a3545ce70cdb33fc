"""The contract of an estimator, as checks that anyone can run on their own."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import OK, Estimate, Fit, SampleFit, flaw_in
from racesim.errors import InputError
from racesim.execution.adapters import Fitter, as_estimator
from racesim.execution.streams import global_state_kept
from racesim.testing.checks import Checks, Fault, require_global_streams_untouched, run_checks
from racesim.testing.examples import example_trials


def check_estimator(estimator: Any, data: pd.DataFrame | None = None) -> Checks:
    """Checks an estimator's contract, and raises `ContractError`, which says what to mend, if it is broken.

    `data` are ordinary trials that it can fit. By default they are a simulated stop-signal session or,
    if it makes nothing of that, a session with two hidden strategies.
    """
    trial = _Trial(as_estimator(estimator), data)
    return run_checks(
        {
            "well-formed estimates": trial.well_formed,
            "leaves the global random state alone": lambda: require_global_streams_untouched(trial.fit),
            "leaves its data alone": trial.leaves_data,
            "reproducible from its rng": trial.reproducible,
            "ignores the table's index": trial.ignores_index,
            "survives edge cases": trial.edge_cases,
        }
    )


@attrs.define
class _Trial:
    estimator: Fitter
    data: Any

    def __attrs_post_init__(self) -> None:
        if self.data is not None:
            if not isinstance(self.data, pd.DataFrame) or self.data.empty:
                raise InputError("data must be a DataFrame of trials.")
            if "participant" in self.data and not self.whole_sample:
                self.data = self.data[self.data["participant"] == self.data["participant"].iloc[0]]
            self.data = self.data.reset_index(drop=True)

    @property
    def whole_sample(self) -> bool:
        return self.estimator.whole_sample

    def fit(self, data: pd.DataFrame | None = None, seed: int = 1) -> Any:
        trials = (self.data if data is None else data).copy()
        return self.estimator.fit_with(self.estimator.given, trials, np.random.default_rng(seed))

    def well_formed(self) -> None:
        """Also settles which data the other checks use."""
        problems = []
        for data in example_trials(self.whole_sample) if self.data is None else [self.data]:
            self.data = data
            try:
                result = self.fit()
            except Exception as error:
                problems.append(f"it raised {type(error).__name__}: {error}")
                continue
            fits = self._require_form(result, self.data)
            if any(fit.status == OK and _has_numbers(fit) for fit in fits):
                return
            problems.append(
                next((f"its status is {f.status!r}" for f in fits if f.status != OK), "all is NaN")
            )
        raise Fault(f"On ordinary trials {problems[0].rstrip('.')}. If it needs other columns, give it data.")

    def leaves_data(self) -> None:
        data = self.data.copy()
        self.estimator.fit(data, np.random.default_rng(1))
        if not data.equals(self.data):
            raise Fault("The trials differ after the fit. Work on a copy, as `data.assign(...)` makes.")

    def reproducible(self) -> None:
        with global_state_kept():
            first = _numbers(self.fit())
        with global_state_kept():
            second = _numbers(self.fit())
        if not _same(first, second):
            raise Fault(
                "Two fits of the same data with equal `rng`s differ. Take an `rng` argument, draw from it "
                "alone, and keep nothing between fits."
            )
        if "rt" in self.data:
            # Other data in between, and here first: what is remembered from them must not show.
            slower = self.data.assign(rt=self.data["rt"] * 0.9)
            with global_state_kept():
                self.fit(slower, seed=2)
            if not _same(first, _numbers(self.fit())):
                raise Fault("A fit depends on the fits before it. Keep nothing between fits.")

    def ignores_index(self) -> None:
        with global_state_kept():
            plain = _numbers(self.fit())
        advice = "A person's rows from a file keep their row numbers: use `.iloc` or `.to_numpy()`."
        try:
            shifted = _numbers(self.fit(self.data.set_axis(self.data.index + 10 * len(self.data))))
        except (KeyError, IndexError, ValueError) as error:
            raise Fault(f"It raises {error!r} if the index does not start at 0. {advice}") from None
        if not _same(plain, shifted) and _same(plain, _numbers(self.fit())):
            raise Fault(f"Its estimates change if the index does not start at 0. {advice}")

    def edge_cases(self) -> None:
        problems = []
        for name, data in _edge_cases(self.data):
            try:
                self._require_form(self.fit(data), data)
            except InputError:
                continue
            except Fault as fault:
                problems.append(f"With {name}: {fault}")
            except Exception as error:
                problems.append(f"With {name} it raises {type(error).__name__}: {str(error).rstrip('.')}.")
        if problems:
            advice = "Where the data allow no estimate, return NaN or raise rs.InputError with the reason."
            raise Fault(" ".join([*problems, advice]))

    def _require_form(self, result: Any, data: pd.DataFrame) -> list[Fit]:
        expected = SampleFit if self.whole_sample else Fit
        if not isinstance(result, expected):
            raise Fault(f"`fit` must return an rs.{expected.__name__}, not a {type(result).__name__}.")
        if isinstance(result, Fit):
            _require_form(result, len(data))
            return [result]
        sizes = data.groupby("participant", observed=True).size()
        for participant, fit in result.people.items():
            if participant not in sizes.index:
                raise Fault(f"It has a fit for {participant!r}, who is not in the data.")
            _require_form(fit, sizes[participant])
        _require_form(result.population, len(data))
        return [*result.people.values(), result.population]


def _require_form(fit: Fit, trials: int) -> None:
    if not isinstance(fit.status, str) or not fit.status or isinstance(fit.notes, str):
        raise Fault('`status` must be "ok" or say what went wrong, and `notes` must be a tuple of texts.')
    for name, estimate in fit.estimates.items():
        if not isinstance(name, str) or not isinstance(estimate, Estimate):
            raise Fault(f"`estimates` must map names to rs.Estimate; {name!r} has {estimate!r}.")
    if fit.status == flaw_in(fit.estimates):
        raise Fault(f"{fit.status[0].upper()}{fit.status[1:]}.")
    if fit.states is not None:
        states = np.asarray(fit.states)
        if states.shape != (trials,) or states.dtype.kind not in "iu" or states.min() < -1:
            raise Fault(
                f"`states` must have a whole number for each of the {trials} trials, 1 being the fastest."
            )
    if fit.state_probabilities is not None:
        chances = np.asarray(fit.state_probabilities)
        if chances.ndim != 2 or len(chances) != trials or (abs(chances.sum(axis=1) - 1) > 1e-6).any():
            raise Fault("`state_probabilities` must have a row for each trial, which sums to 1.")
    for name, draws in (fit.draws or {}).items():
        if np.ndim(draws) != 2 or (fit.status == OK and np.isnan(draws).any()):
            raise Fault(f"The draws of {name!r} must be an array of chains by draws, without NaN.")


def _has_numbers(fit: Fit) -> bool:
    return fit.states is not None or any(np.isfinite(estimate.value) for estimate in fit.estimates.values())


def _numbers(result: Fit | SampleFit) -> np.ndarray:
    fits = [result] if isinstance(result, Fit) else [*result.people.values(), result.population]
    parts = [[*fit.estimates.values(), () if fit.states is None else fit.states] for fit in fits]
    return np.concatenate([np.ravel(part) for own in parts for part in own], dtype=float)


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-10, atol=0, equal_nan=True)


def _edge_cases(data: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    def answered(rows: Any, like: pd.Series | None) -> pd.DataFrame:
        outcome = [name for name in ("rt", "response", "correct") if name in data]
        return data.assign(
            **{name: data[name].mask(rows, None if like is None else like[name]) for name in outcome}
        )

    yield "a single trial", data.head(1)
    if "rt" not in data or data["rt"].isna().all():
        return
    typical = data.loc[(data["rt"] - data["rt"].median()).abs().idxmin()]
    yield "no responses", answered(data["rt"].notna(), None)
    yield "equal RTs", data.assign(rt=data["rt"] * 0 + typical["rt"])
    if "correct" in data:
        yield "no errors", data[data["correct"] != 0].reset_index(drop=True)
    if "ssd" in data and (stop := data["ssd"].notna()).any():
        yield "no stop trials", data[~stop].reset_index(drop=True)
        yield "no failed stops", answered(stop, None)
        yield "no successful stops", answered(stop & data["rt"].isna(), typical)
