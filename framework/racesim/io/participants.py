"""Whose trials they are. Two people must never be taken for one, nor one for two."""

import numpy as np
import pandas as pd

from racesim.io import cells, names
from racesim.io.names import plain, words
from racesim.io.sheet import Sheet

PERSON_WORDS = {"name", "initials", "code", "user", "who", "id", "participant", "subject"}
SAMPLES = {"group", "site", "cohort", "experiment", "study", "lab"}


def find_participant_column(sheet: Sheet) -> None:
    found = [] if sheet.stated.participant_pattern else sheet.candidates("participant")
    found = [name for name in found if plain(name) != "id" or 2 * sheet.frame[name].nunique() <= len(sheet)]
    sheet.take("participant", found[:1])


def identifiers(sheet: Sheet) -> pd.Categorical:
    first, *others = [
        cells.as_names(sheet.frame[name]) if name in sheet.frame else sheet.labels(name)
        for name in sheet.roles["participant"] or ["file_name"]
    ]
    for other in others:
        first = cells.as_names(pd.Series(first).astype("string") + " " + pd.Series(other).astype("string"))
    return first


def read_participants(sheet: Sheet, paths: pd.DataFrame) -> pd.Categorical:
    """`paths` are those of all sheets."""
    people = identifiers(sheet)
    if sheet.roles["participant"]:
        people = _one_spelling(sheet, _filled_in(sheet, people))
        _ask_about_shared_numbers(sheet, people)
        if len(people.categories) == 1 and "participant" not in sheet.stated.columns:
            _ask_about_unusual_column(sheet, sheet.candidates("participant"))  # It may be a default value.
    elif "participant" not in sheet.stated.columns and not sheet.stated.participant_pattern:
        if len(paths) > 1:
            _ask_about_file_names(sheet, paths)
        else:
            _ask_about_unusual_column(sheet, sheet.unused())
    return people


def _filled_in(sheet: Sheet, people: pd.Categorical) -> pd.Categorical:
    """A name may be written once, above its rows. A gap between two full columns could be either person's."""
    if not (unnamed := people.codes < 0).any():
        return people
    codes = pd.Series(np.where(unnamed, np.nan, people.codes)).groupby(sheet.files)
    above, below, alone = codes.ffill(), codes.bfill(), codes.transform("nunique") == 1
    filled = above.where((cells.share(unnamed) > 0.5) | (above == below) | alone).fillna(below.where(alone))
    if filled.hasnans:
        name = sheet.roles["participant"][0]
        question = sheet.ask(f"{name!r} is empty. Fill it in if you can.", filled.isna().to_numpy())
        raise question.offer("To leave out such rows", drop={name: ""})
    sheet.notes.append(f"{unnamed.sum():,} rows without a participant belong to the one around them.")
    return cells.categorical(filled.to_numpy(int), people.categories)


def _one_spelling(sheet: Sheet, people: pd.Categorical) -> pd.Categorical:
    spelt, first = people.categories.tolist(), dict[str, str]()
    merged = [first.setdefault(name.casefold(), name) for name in spelt]
    if merged == spelt or "ids-differ" in sheet.stated.accept:
        return people
    if "ids-same" in sheet.stated.accept:
        return cells.relabelled(people.codes, merged)
    twins = sorted(pd.Series(spelt)[pd.Series(merged).duplicated(keep=False)], key=str.casefold)
    question = sheet.ask(f"some participants differ only in their spelling: {cells.listed(twins)}.")
    raise question.offer("If they are two people", accept="ids-differ").offer("If not", accept="ids-same")


def _ask_about_unusual_column(sheet: Sheet, columns: list[str]) -> None:
    """Several people must never be pooled because their column has an unusual name."""
    for name in columns:
        designed = names.marks(name) or words(name) & (names.FACTORS | {"deadline"}) or names.names_ssd(name)
        tally = {} if designed or "." in name else sheet.levels(name, len(sheet) // 20)
        numbered = all(any(map(str.isdigit, label)) and "." not in label for label in tally)
        enough = len(tally) >= (2 if numbered or words(name) & PERSON_WORDS else 5)
        if enough and cells.changes(sheet.labels(name).codes).sum() == len(tally):
            question = sheet.ask(f"does {name!r} hold the participants? It has {cells.listed(tally, 5)}.")
            question.offer("If it is", columns={"participant": name})
            raise question.offer(
                "If the file is one person's", columns={"participant": sheet.roles["participant"] or ""}
            )


def _ask_about_shared_numbers(sheet: Sheet, people: pd.Categorical) -> None:
    """Each group or site may number its people from 1."""
    own = sheet.roles["participant"]
    for name in sheet.unused() if "shared-ids" not in sheet.stated.accept else ():
        if plain(name) in SAMPLES and len(sheet.levels(name, 100)) > 1 and sheet.in_runs(name):
            pairs = pd.DataFrame({"who": people, "where": sheet.labels(name)}).dropna().drop_duplicates()
            if pairs["who"].duplicated().any():
                question = sheet.ask(f"the same {own[0]!r} occurs with more than one {name!r}.")
                question.offer("If those are different people", columns={"participant": [name, *own]})
                raise question.offer("If not", accept="shared-ids")


def _ask_about_file_names(sheet: Sheet, paths: pd.DataFrame) -> None:
    """Files such as `12_a` and `12_b` may be two people's, or two parts of one person's."""
    paths = paths.drop_duplicates("file_name")
    for part in [part for part in ("name_start", "name_end") if paths[part].str.contains(r"\d").all()][:1]:
        if shared := list(paths["file_name"][paths[part].duplicated(keep=False)]):
            question = sheet.ask(f"some of the files {cells.listed(shared)} may be the same person's.")
            question.offer("If they are", columns={"participant": part, "session": "file"})
            raise question.offer("If each is another person's", columns={"participant": "file_name"})
