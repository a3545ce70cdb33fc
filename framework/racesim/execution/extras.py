"""Trials, state paths and draws as tables, for the store to keep beside the estimates."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np
import pandas as pd
import pyarrow as pa

from racesim.contracts import Fit, Simulation

KINDS = ("trials", "states", "draws")
EXAMPLE = "example"


class Extras:
    """Gathers the kinds that are asked for. An `EXAMPLE` is a cell's first data set with its states."""

    def __init__(self, kinds: tuple[str, ...]) -> None:
        self._kinds = kinds
        self._frames: dict[tuple[str, str], list[pd.DataFrame]] = defaultdict(list)

    def add_trials(self, key: str, replication: int, participant: Hashable, person: Simulation) -> None:
        self._add("trials", key, replication, participant, _with_true_states(person))

    def add_fit(
        self, key: str, replication: int, participant: Hashable, person: object, fit: Fit, example: bool
    ) -> str | None:
        """Gives the kinds that the fit has added to, with spaces between them."""
        before = {kind: len(self._frames.get((kind, key), ())) for kind in self._kinds}
        decoded = fit.states is not None
        if EXAMPLE in self._kinds and example and decoded and isinstance(person, Simulation):
            self._add(EXAMPLE, key, 1, participant, _with_true_states(person).assign(fitted_state=fit.states))
        if "states" in self._kinds and decoded and isinstance(person, Simulation):
            states = _with_true_states(person).filter(["block", "trial", "true_state"])
            states["fitted_state"] = fit.states
            if fit.state_probabilities is not None:
                for state, column in enumerate(fit.state_probabilities.T, start=1):
                    states[f"p_state_{state}"] = column
            self._add("states", key, replication, participant, states)
        if "draws" in self._kinds and fit.draws:
            columns = {
                name: pd.DataFrame(np.atleast_2d(values)).stack() for name, values in fit.draws.items()
            }
            draws = pd.DataFrame(columns).rename_axis(["chain", "draw"]).reset_index()
            draws[["chain", "draw"]] += 1
            self._add("draws", key, replication, participant, draws)
        return (
            " ".join(kind for kind in before if len(self._frames.get((kind, key), ())) > before[kind]) or None
        )

    def tables(self) -> dict[tuple[str, str], pa.Table]:
        return {name: _as_table(pd.concat(frames)) for name, frames in self._frames.items()}

    def _add(self, kind: str, key: str, replication: int, participant: Hashable, frame: pd.DataFrame) -> None:
        who = None if participant is None else str(participant)
        self._frames[kind, key].append(frame.assign(replication=replication, participant=who))


def _with_true_states(person: Simulation) -> pd.DataFrame:
    states = person.truth.states
    return person.trials if states is None else person.trials.assign(true_state=states)


def _as_table(frame: pd.DataFrame) -> pa.Table:
    # Parquet wants one type a column, and levels may be of several.
    mixed = [name for name, column in frame.items() if column.dtype.kind == "O"]
    plain = frame.astype(dict.fromkeys(mixed, "string"))
    return pa.Table.from_pandas(plain, preserve_index=False).replace_schema_metadata()
