"""Whose trials they are. Two people must never be taken for one."""

import numpy as np
import pandas as pd

from racesim.io import cells, names
from racesim.io.layout import option
from racesim.io.names import plain, words
from racesim.io.sheet import Sheet

DESIGN_WORDS = names.PHASES | {"session", "condition", "cond", "run", "level", "day", "list", "state"}
PERSON_WORDS = {"name", "initials", "code", "user", "who", "id", "participant", "subject"}
SAMPLES = {"group", "site", "cohort", "experiment", "study", "lab"}


def find_participant_column(sheet: Sheet) -> None:
    stated = sheet.stated_columns("participant")
    if stated is None and sheet.stated.participant_pattern is None:
        candidates = [*sheet.known_columns("participant"), *sheet.usual_columns("participant")]
        stated = [name for name in candidates if plain(name) != "id" or _repeats(sheet, name)][:1]
    sheet.roles["participant"] = stated or []


def _repeats(sheet: Sheet, name: str) -> bool:
    return 2 * sheet.frame[name].nunique() <= len(sheet)


def identifiers(sheet: Sheet) -> pd.Categorical:
    first, *others = map(sheet.labels, sheet.roles["participant"])
    for other in others:
        joined = pd.Series(first).astype("string") + " " + pd.Series(other).astype("string")
        first = cells.as_labels(joined, missing=[""])
    return first


def read_participants(sheet: Sheet) -> pd.Categorical:
    if not sheet.roles["participant"]:
        if sheet.origins["participant"].eq("1").all() and "participant" not in sheet.stated.columns:
            _refuse_possible_identifier(sheet)
        return sheet.from_path("participant")
    people = identifiers(sheet)
    if "participant" not in sheet.stated.columns:
        _refuse_shared_numbers(sheet, people)
    unnamed = people.codes < 0
    if not unnamed.any():
        return people
    # A name may be written once, above its rows. A gap between two people's full columns could be either's.
    codes = pd.Series(np.where(unnamed, np.nan, people.codes)).groupby(sheet.file_numbers())
    above, below = codes.ffill(), codes.bfill()
    alone = codes.transform("nunique") == 1
    written_once = cells.share(unnamed) > 0.5
    filled = above.where(written_once | (above == below) | alone).fillna(below.where(alone))
    if filled.isna().any():
        name = sheet.roles["participant"][0]
        raise sheet.refuse(
            f"{name!r} is empty. Fill it in, or leave out such rows with {option('drop', name, '')}.",
            int(filled.isna().to_numpy().argmax()),
        )
    sheet.notes.append(
        f"{np.count_nonzero(unnamed):,} rows without a participant belong to the one around them."
    )
    return pd.Categorical.from_codes(filled.astype(int), people.categories)


def _refuse_possible_identifier(sheet: Sheet) -> None:
    """Several people must never be pooled because their column has an unusual name."""
    for name in sheet.unused():
        if words(name) & (DESIGN_WORDS | {"deadline"}) or "." in name or names.names_ssd(name):
            continue
        tally = sheet.few_labels(name, len(sheet) // 30) if sheet.frame[name].dtype.kind != "b" else {}
        numbered = all(any(map(str.isdigit, label)) and "." not in label for label in tally)
        if len(tally) >= (2 if numbered or words(name) & PERSON_WORDS else 5) and np.count_nonzero(
            np.diff(sheet.labels(name).codes)
        ) < len(tally):
            raise sheet.refuse(
                f"no column is named like a participant, but {name!r} ({cells.listed(tally, 3)}) could be "
                f"one. If it is, give {option('columns', 'participant', name)}; if the file is one "
                f"person's, give {option('columns', 'participant', '')}."
            )


def _refuse_shared_numbers(sheet: Sheet, people: pd.Categorical) -> None:
    """Each group or site may number its people from 1."""
    for name in sheet.unused():
        if plain(name) in SAMPLES and len(sheet.few_labels(name, 100)) > 1:
            codes = sheet.labels(name).codes
            runs = np.r_[True, (codes[1:] != codes[:-1]) | (people.codes[1:] != people.codes[:-1])]
            pairs = pd.DataFrame({"who": people.codes[runs], "where": codes[runs]}).query("where >= 0")
            shared = pairs.drop_duplicates()["who"].duplicated()
            if shared.any() and 30 * np.count_nonzero(runs) < len(sheet):
                own = sheet.roles["participant"][0]
                raise sheet.refuse(
                    f"the same {own!r} occurs with more than one {name!r}. If those are different people, "
                    f"give {option('columns', 'participant', f'{name},{own}')}; if not, "
                    f"{option('columns', 'participant', own)}."
                )
