"""The trial table in the layouts of other packages."""

import re

import numpy as np
import pandas as pd

from racesim.errors import InputError, unknown_name
from racesim.trials import COLUMNS, kinds_of, numeric_column, require_columns, response_times, seconds_column

BEESTS_MISSING = -999
ACCURACY = {1: "correct", 0: "error"}
NO_LEVEL = re.compile(r"^(true|false|t|f|na|nr|go|ss|[^a-z]*)$|\.", re.IGNORECASE)


def convert_trials(trials: pd.DataFrame, layout: str) -> pd.DataFrame:
    """Trials in the columns, units and codes of "dmc", "emc2" or "beests".

    Without a stimulus and a response, accuracy takes their place. BEESTS has no choices and no go
    omissions, so those trials are left out, and it numbers the participants from 1 in their order.
    """
    converters = {"dmc": _dmc, "emc2": _emc2, "beests": _beests}
    if layout.lower() not in converters:
        raise unknown_name("layout", layout, converters)
    require_columns(trials, ["rt"], f"The {layout} layout")
    trials = trials.reset_index(drop=True)
    for kind in kinds_of(trials)[1][2:]:
        raise InputError(f"The {layout} layout cannot hold {kind} trials. Leave them out.")
    return converters[layout.lower()](trials if "participant" in trials else trials.assign(participant=1))


def _choices(trials: pd.DataFrame, package: str) -> tuple[pd.Series, pd.Series]:
    responded = response_times(trials) > 0
    stimulus = response = pd.Series("correct" if "correct" in trials else "go", trials.index, dtype="string")
    if {"stimulus", "response"} <= set(trials):
        stimulus, response = trials["stimulus"].astype("string"), trials["response"].astype("string")
    elif "correct" in trials:
        response = pd.Series(numeric_column(trials, "correct")).map(ACCURACY).astype("string")
    for what, rows in [("response", response.isna() & responded), ("stimulus", stimulus.isna())]:
        if rows.any():
            raise InputError(
                f"{package}'s layout cannot hold a {what} of unknown choice, and {rows.sum():,} trials have "
                f"one, from row {rows.argmax() + 1} on. To write all trials without their choices, give "
                "`--column response= --column correct=`, or in Python drop these two columns."
            )
    return stimulus, response.where(responded)


def _factors(trials: pd.DataFrame, taken: list[str]) -> dict[str, pd.Series]:
    names = [name for name in trials if name == "block" or name not in COLUMNS]
    return {f"file_{name}" if name in taken else name: trials[name] for name in names}


def _delays(trials: pd.DataFrame) -> dict[str, np.ndarray]:
    return {"SSD": np.nan_to_num(seconds_column(trials, "ssd"), nan=np.inf)} if "ssd" in trials else {}


def _dmc(trials: pd.DataFrame) -> pd.DataFrame:
    """No two of DMC's factors may share a level, and R reads some words as flags or numbers."""
    stimulus, response = _choices(trials, "DMC")
    labels = {*stimulus, *response.dropna()}
    if len({label.upper() for label in labels}) == len(labels) and not any(map(NO_LEVEL.search, labels)):
        stimulus, response = stimulus.str.lower(), response.str.upper()
    else:
        s, r = ("s", "r") if all(map(str.isdigit, labels)) else ("stim_", "resp_")
        stimulus, response = s + stimulus.str.replace(".", "_"), r + response.str.replace(".", "_")
    delays = _delays(trials)
    kinds = {"SS": np.where(np.isinf(delays["SSD"]), "GO", "SS")} if delays else {}
    rt = response_times(trials)
    factors = _factors(trials, ["s", "S", "SS", "R", "RT", "SSD"])
    answers = {"R": response.where(rt > 0, "NR"), "RT": rt}
    return pd.DataFrame({"s": trials["participant"], "S": stimulus, **factors, **kinds, **answers, **delays})


def _emc2(trials: pd.DataFrame) -> pd.DataFrame:
    stimulus, response = _choices(trials, "EMC2")
    numbers = trials.groupby("participant", observed=True).cumcount() + 1
    factors = _factors(trials, ["subjects", "trials", "S", "R", "SSD"])
    answers = {"R": response, "rt": response_times(trials)}
    who = {"subjects": trials["participant"], "trials": numbers}
    return pd.DataFrame({**who, "S": stimulus, **factors, **_delays(trials), **answers})


def _beests(trials: pd.DataFrame) -> pd.DataFrame:
    require_columns(trials, ["ssd"], "The BEESTS layout")
    rt, ssd = response_times(trials), seconds_column(trials, "ssd")
    stop = ~np.isnan(ssd)
    table = pd.DataFrame({"subj_idx": pd.factorize(trials["participant"])[0] + 1, "ss_presented": stop * 1})
    table["inhibited"] = np.where(stop, np.isnan(rt), BEESTS_MISSING)
    table["ssd"] = np.nan_to_num(np.round(ssd * 1000), nan=BEESTS_MISSING).astype(int)
    table["rt"] = np.nan_to_num(np.maximum(np.round(rt * 1000), 1), nan=BEESTS_MISSING).astype(int)
    return table[stop | (rt > 0)].reset_index(drop=True)
