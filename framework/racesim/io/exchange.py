"""The trial table in the layouts of other packages."""

import numpy as np
import pandas as pd

from racesim.errors import unknown_name
from racesim.trials import COLUMNS, numeric_column, require_columns, response_times, seconds_column

BEESTS_MISSING = -999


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
    return converters[layout.lower()](trials if "participant" in trials else trials.assign(participant=1))


def _choices(trials: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    responded = response_times(trials) > 0
    if {"stimulus", "response"} <= set(trials):
        stimulus, response = trials["stimulus"].astype("string"), trials["response"].astype("string")
    else:
        stimulus = response = pd.Series(
            "correct" if "correct" in trials else "go", trials.index, dtype="string"
        )
        if "correct" in trials:
            response = (
                pd.Series(numeric_column(trials, "correct")).map({1: "correct", 0: "error"}).astype("string")
            )
    return stimulus, response.where(responded)


def _factors(trials: pd.DataFrame, taken: list[str]) -> dict[str, pd.Series]:
    names = [name for name in trials if name == "block" or name not in COLUMNS]
    return {f"file_{name}" if name in taken else name: trials[name] for name in names}


def _delays(trials: pd.DataFrame) -> dict[str, np.ndarray]:
    return {"SSD": np.nan_to_num(seconds_column(trials, "ssd"), nan=np.inf)} if "ssd" in trials else {}


def _dmc(trials: pd.DataFrame) -> pd.DataFrame:
    stimulus, response = _choices(trials)
    delays = _delays(trials)
    kinds = {"SS": np.where(np.isinf(delays["SSD"]), "GO", "SS")} if delays else {}
    rt = response_times(trials)
    factors = _factors(trials, ["s", "S", "SS", "R", "RT", "SSD"])
    answers = {"R": response.str.upper().where(rt > 0, "NR"), "RT": rt}
    return pd.DataFrame({"s": trials["participant"], "S": stimulus, **factors, **kinds, **answers, **delays})


def _emc2(trials: pd.DataFrame) -> pd.DataFrame:
    stimulus, response = _choices(trials)
    numbers = trials.groupby("participant", observed=True).cumcount() + 1
    factors = _factors(trials, ["subjects", "trials", "S", "R", "SSD"])
    answers = {"R": response, "rt": response_times(trials)}
    return pd.DataFrame(
        {
            "subjects": trials["participant"],
            "trials": numbers,
            "S": stimulus,
            **factors,
            **_delays(trials),
            **answers,
        }
    )


def _beests(trials: pd.DataFrame) -> pd.DataFrame:
    require_columns(trials, ["ssd"], "The BEESTS layout")
    rt, ssd = response_times(trials), seconds_column(trials, "ssd")
    stop = ~np.isnan(ssd)
    table = pd.DataFrame(
        {
            "subj_idx": pd.factorize(trials["participant"])[0] + 1,
            "ss_presented": stop.astype(int),
            "inhibited": np.where(stop, np.isnan(rt), BEESTS_MISSING),
            "ssd": np.nan_to_num(np.round(ssd * 1000), nan=BEESTS_MISSING).astype(int),
            "rt": np.nan_to_num(np.maximum(np.round(rt * 1000), 1), nan=BEESTS_MISSING).astype(int),
        }
    )
    return table[stop | (rt > 0)].reset_index(drop=True)
