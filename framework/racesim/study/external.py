"""Estimates that were made outside Python, as one more estimator."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Integers
from racesim.contracts import OK, Estimate, Fit, SampleFit, SampleSimulation, Simulation
from racesim.errors import InputError
from racesim.execution.adapters import StoredFits
from racesim.execution.data_sets import DataSets, Simulated, dataset_id, id_of, participant_id, people_of
from racesim.study.replay import LABELS

EMPTY = ("", "na", "nan", "null", "none", "<na>")
MOST_NAMED = 5
ONLY_FOR_A_STUDY = "External holds estimates for the data sets of one study. It fits nothing itself."


def _estimates(given: Any) -> pd.DataFrame | None:
    if given is None:
        return None
    rows, where = _table(given, ("participant", "target", "estimate"))
    whole = rows["participant"] == ""
    if whole.any() and ("dataset" not in rows or (rows["dataset"][whole] == "").any()):
        raise InputError(f"{where} has a row without a participant. A population's row needs its `dataset`.")
    rows["participant"] = rows["participant"].mask(whole, "*" + rows.get("dataset", ""))
    for name in ("estimate", *Estimate._fields[1:]):
        rows[name] = _numbers(rows, name, where) if name in rows else np.nan
    status = rows.get("status", pd.Series("", rows.index))
    rows["status"], rows["notes"] = status.mask(status.str.lower().isin(["", OK]), OK), rows.get("notes", "")
    if ((rows["target"] == "") & (rows["status"] == OK)).any():
        raise InputError(f"{where} has a row with neither a target nor a status that says what went wrong.")
    _refuse_repeats(rows, ["participant", "target"], where)
    columns = ["participant", "target", "status", "notes", "estimate", *Estimate._fields[1:]]
    return rows[columns].sort_values("participant", kind="stable", ignore_index=True)


def _states(given: Any) -> pd.DataFrame | None:
    if given is None:
        return None
    rows, where = _table(given, ("participant", "trial", "fitted_state"))
    keys = [name for name in ("block", "trial") if name in rows]
    for name in (*keys, "fitted_state"):
        rows[name] = _numbers(rows, name, where)
    states = rows["fitted_state"].fillna(0)
    if ((states % 1 != 0) | (rows["fitted_state"] < 1)).any():
        raise InputError(f"fitted_state in {where} must count from 1, the fastest state, or be empty.")
    _refuse_repeats(rows, ["participant", *keys], where)
    rows = rows[["participant", *keys]].assign(fitted_state=states.astype(int))
    return rows.sort_values(["participant", *keys], ignore_index=True)


def _names_now(given: Any) -> dict[str, str] | None:
    """For each data set and person in a file of trials, the name that those trials have now."""
    if given is None or isinstance(given, dict):
        return given
    if not isinstance(given, str | PathLike) or not Path(given).is_file():
        raise InputError(f"trials= takes the file that the study exported. There is no file {given}.")
    rows = pd.read_csv(given, keep_default_na=False, na_values=[""], low_memory=False)
    if not set(LABELS) <= set(rows.columns):
        raise InputError(
            f"{given} is not as the study exported it: it needs the columns {', '.join(LABELS)}."
        )
    names: dict[str, str] = {}
    for (old, replication), own in rows.groupby(["dataset", "replication"]):
        people = dict(list(own.drop(columns=LABELS[:3]).groupby("participant", sort=False)))
        new = dataset_id(people.values(), replication)
        names |= {name: name.replace(old, new) for name in (f"*{old}", *people)}
    return names


@attrs.frozen(eq=False, slots=False)
class External(StoredFits):
    """Estimates from another program, fitted to the file of `Study.export_trials` or `racesim simulate`.

    Each table is a file or a DataFrame, with the `participant` of that file.

    - `estimates`: `participant`, `target`, `estimate`, and optionally `lower`, `upper`, `status` and
      `notes`. A population's rows have `dataset` and no `participant`.
    - `states`: `participant`, `trial`, `fitted_state` (1 is the fastest; empty is not decoded), and
      optionally `block`.
    - `same_targets`: whether a fit that lacks a target of the others is a missing row.
    - `trials`: the exported file. It is needed only if racesim 0.1.0 wrote it, whose names were others.
    """

    estimates: pd.DataFrame | None = attrs.field(default=None, converter=_estimates)
    states: pd.DataFrame | None = attrs.field(default=None, converter=_states, kw_only=True)
    same_targets: bool = attrs.field(default=True, kw_only=True)
    trials: dict[str, str] | None = attrs.field(default=None, converter=_names_now, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.estimates is None and self.states is None:
            raise InputError("External needs a table of estimates, of states, or both.")

    @cached_property
    def whole_sample(self) -> bool:
        return any(name.startswith("*") for name in self._fits)

    def fit(self, data: pd.DataFrame, rng: np.random.Generator) -> Fit:
        raise InputError(ONLY_FOR_A_STUDY)

    def look_up(self, dataset: str, simulation: Simulation | SampleSimulation, place: int) -> Fit | SampleFit:
        people = people_of(simulation)
        if not self.whole_sample:
            return self._fit(participant_id(dataset, simulation, place), people[place][1])
        fits = {
            name: self._fit(participant_id(dataset, simulation, place), person)
            for place, (name, person) in enumerate(people if self._of_people else ())
        }
        return SampleFit(people=fits, population=self._fits[f"*{dataset}"])

    def check_complete(self, data: DataSets, replications: Sequence[int]) -> None:
        """Raises `InputError` unless every data set and person has all its rows."""
        if not isinstance(data, Simulated):
            raise InputError(ONLY_FOR_A_STUDY)
        names = []
        for replication in replications:
            simulation = data.data_set(replication)
            dataset = id_of(simulation, replication)
            names += [f"*{dataset}"] * self.whole_sample
            for place, (_, person) in enumerate(people_of(simulation) if self._of_people else ()):
                names.append(name := participant_id(dataset, simulation, place))
                if name in self._state_rows:
                    self._path(name, person)
        absent = [name.lstrip("*") for name in names if not self._has(name)]
        if absent and len(absent) == len(names):
            raise InputError(
                f"its tables have none of these data sets ({absent[0]}, ...). They come from another seed, "
                "generator or design, or from other replications or conditions (see only=). Export the "
                "trials again. If racesim 0.1.0 exported them, name that file in External(..., trials=)."
            )
        if absent:
            raise InputError(
                f"{len(absent):,} of {len(names):,} fits are missing ({', '.join(absent[:MOST_NAMED])}). "
                "Give a fit that failed a row with its `status`."
            )
        for population in (False, True) if self.same_targets else ():
            fits = {n: self._fits[n] for n in names if n in self._fits and n.startswith("*") == population}
            targets = {target for fit in fits.values() for target in fit.estimates}
            for name, fit in fits.items():
                if fit.status == OK and (lacking := targets - fit.estimates.keys()):
                    raise InputError(
                        f"the row for {min(lacking)!r} of {name.lstrip('*')} is missing. Give it with an "
                        "empty estimate, or pass same_targets=False."
                    )

    @cached_property
    def _fits(self) -> dict[str, Fit]:
        """By participant, and by `*` and the data set for a population."""
        rows: dict[str, list[Any]] = {}
        for row in () if self.estimates is None else self.estimates.itertuples(index=False):
            rows.setdefault(self._name_now(row.participant), []).append(row)
        return {
            name: Fit(
                estimates={row.target: Estimate(*row[4:]) for row in own if row.target},
                status=next((row.status for row in own if row.status != OK), OK),
                notes=tuple(dict.fromkeys(row.notes for row in own if row.notes)),
            )
            for name, own in rows.items()
        }

    @cached_property
    def _state_rows(self) -> dict[str, Integers]:
        rows = {} if self.states is None else self.states.groupby("participant").indices
        return {self._name_now(name): places for name, places in rows.items()}

    def _name_now(self, name: str) -> str:
        return (self.trials or {}).get(name, name)

    @cached_property
    def _of_people(self) -> bool:
        return self.states is not None or not all(name.startswith("*") for name in self._fits)

    def _has(self, name: str) -> bool:
        if name in self._fits and (name.startswith("*") or self._fits[name].status != OK):
            return True
        return (self.estimates is None or name in self._fits) and (
            self.states is None or name in self._state_rows
        )

    def _fit(self, name: str, person: Simulation) -> Fit:
        fit = self._fits.get(name, Fit())
        return attrs.evolve(fit, states=self._path(name, person)) if name in self._state_rows else fit

    def _path(self, name: str, person: Simulation) -> Integers:
        assert self.states is not None
        rows = self.states.iloc[self._state_rows[name]]
        keys = [key for key in ("block", "trial") if key in rows and key in person.trials]
        if "trial" not in keys:
            raise InputError("states are matched by `trial`, and the generator's trials lack that column.")
        wanted = pd.MultiIndex.from_frame(person.trials[keys].astype(float))
        places = pd.MultiIndex.from_frame(rows[keys]).get_indexer(wanted)
        if (places < 0).any() or len(rows) != len(places):
            raise InputError(
                f"{name} has {len(places)} trials, and its {len(rows)} rows of states match "
                f"{(places >= 0).sum()} of them. Give each trial one row, empty if it has no state."
            )
        return rows["fitted_state"].to_numpy()[places]


def _table(given: Any, required: tuple[str, ...]) -> tuple[pd.DataFrame, str]:
    """The table with plain column names, trimmed text and no empty rows, and its name for messages."""
    from racesim.io.formats import load
    from racesim.io.layout import Layout

    if isinstance(given, str | PathLike):
        if not Path(given).is_file():
            raise InputError(f"There is no file {given}. Add External to the study once its fits are there.")
        rows, where = load(Path(given), Layout()).to_pandas(), str(given)
    elif isinstance(given, pd.DataFrame):
        rows, where = given.reset_index(drop=True), "the table"
    else:
        raise InputError(f"External takes a file's path or a DataFrame; got {type(given).__name__}.")
    rows = rows.rename(columns=lambda name: str(name).strip().lower())
    if "participant" not in rows and "dataset" in rows:
        rows["participant"] = ""
    for name in required:
        if list(rows.columns).count(name) != 1:
            raise InputError(f"{where} needs one column {name!r}. It has: {', '.join(rows.columns)}.")
    rows = rows.loc[:, ~rows.columns.duplicated()]
    for name in {"participant", "dataset", "target", "status", "notes"} & set(rows.columns):
        text = rows[name].astype("string").fillna("").str.strip()
        rows[name] = text.mask(text.str.lower().isin(EMPTY), "").astype(object)
    blank = rows.isna() | rows.isin([""])
    return rows[~blank.all(axis=1)].copy(), where


def _numbers(rows: pd.DataFrame, name: str, where: str) -> pd.Series:
    if rows[name].dtype.kind in "biuf":
        return rows[name].astype(float)
    text = (
        rows[name].astype("string").fillna("").str.strip().str.replace(",", ".")
    )  # as R's write.csv2 has it
    given = text.mask(text.str.lower().isin(EMPTY), "nan").astype(object)
    try:
        return given.astype(float)
    except ValueError as error:
        raise InputError(f"The column {name!r} of {where} must hold numbers: {error}.") from None


def _refuse_repeats(rows: pd.DataFrame, keys: list[str], where: str) -> None:
    repeats = rows[rows.duplicated(keys)]
    if len(repeats):
        first = ", ".join(f"{key} {str(repeats.iloc[0][key]).lstrip('*').removesuffix('.0')}" for key in keys)
        raise InputError(f"{where} has {len(repeats):,} duplicate rows. The first is for {first}.")
