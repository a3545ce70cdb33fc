import gzip
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
import rdata

from racesim.errors import InputError
from racesim.io import delimited, formats, read_trials

ALL = "participant trial stimulus response correct rt ssd"

SAVED_AS = {
    "plain": lambda t: t.to_csv(index=False),
    "row numbers": lambda t: t.to_csv(),
    "R's row names": lambda t: t.to_csv(index_label=False, sep=" ", na_rep="NA"),
    "decimal commas": lambda t: t.to_csv(index=False, sep=";", decimal=","),
    "tabs": lambda t: t.to_csv(index=False, sep="\t", na_rep="n/a"),
    "SPSS's empty cells": lambda t: t.to_csv(index=False, na_rep="#NULL!"),
    "byte-order mark": lambda t: "\ufeff" + t.to_csv(index=False, lineterminator="\r\n"),
    "old Mac": lambda t: t.to_csv(index=False, lineterminator="\r"),
    "title": lambda t: "RT data, wave 2\n\nExported: today\n" + t.to_csv(index=False),
    "padded title": lambda t: "Study,,,,,,\n,,,,,,\n" + t.to_csv(index=False) + ",,,,,,\n  \n",
    "capitals and spaces": lambda t: t.rename(columns=str.upper).to_csv(index=False).replace(",", ", "),
    "quotes": lambda t: t.to_csv(index=False, quoting=1),
    "separator after rows": lambda t: t.to_csv(index=False).replace("\n", ",\n").replace(",\n", "\n", 1),
    "joined files": lambda t: t[:200].to_csv(index=False) + t[200:].to_csv(index=False),
    "units": lambda t: t.to_csv(index=False).replace("\n", "\n-,,,,,(s),(s)\n", 1),
    "respelt": lambda t: t.to_csv(index=False).replace("left,left", "left,Left.", 3),
    "totals": lambda t: t.to_csv(index=False) + "Total,,,,400,250.3,20\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(form, clean, read, same):
    same(read(SAVED_AS[form](clean)), ALL)


@pytest.mark.parametrize("form", ["plain", "title", "totals", "joined files"])
def test_a_long_file_may_change_after_its_start(form, clean, read, same, monkeypatch):
    monkeypatch.setattr(delimited, "LONG_FILE_BYTES", 0)
    monkeypatch.setattr(delimited, "START_BYTES", 4096)
    same(read(SAVED_AS[form](clean)), ALL)


def test_every_format_gives_the_same_trials(clean, same, tmp_path):
    (tmp_path / "a.TSV.gz").write_bytes(gzip.compress(clean.to_csv(index=False, sep="\t").encode()))
    clean.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        pd.DataFrame({"age": [20]}).to_excel(workbook, sheet_name="people")
        clean.to_excel(workbook, sheet_name="trials", startrow=2, index=False)
    for_r = clean.astype(dict.fromkeys(["participant", "stimulus", "response"], "category"))
    rdata.write_rds(tmp_path / "a.rds", for_r)
    rdata.write_rda(tmp_path / "a.RData", {"seed": 1, "dat": for_r})
    pyreadstat.write_sav(clean, tmp_path / "a.sav")
    clean.fillna({"response": ""}).to_stata(tmp_path / "a.dta", write_index=False)
    for path in [*tmp_path.iterdir(), clean]:
        same(read_trials(path, quiet=True), ALL)


def test_one_of_several_tables_must_be_chosen(clean, tmp_path):
    rdata.write_rda(tmp_path / "a.rda", {"first": clean[["rt"]], "second": clean[["rt"]][:9]})
    with pytest.raises(InputError, match=r"first, second.*--table"):
        read_trials(tmp_path / "a.rda")
    assert len(read_trials(tmp_path / "a.rda", table="second")) == 9


def test_an_r_workspace_may_also_hold_functions_and_models():
    trials = read_trials(Path(__file__).with_name("files") / "with_function.RData", quiet=True)
    assert list(trials["rt"].fillna(0)) == [0.5, 0, 0.7]


def test_another_encoding_is_named_not_guessed(clean, tmp_path):
    clean.replace("NA", "Zoë").to_csv(tmp_path / "a.csv", encoding="cp1252")
    with pytest.raises(InputError, match="--encoding"):
        read_trials(tmp_path / "a.csv")
    assert read_trials(tmp_path / "a.csv", encoding="cp1252")["participant"].iloc[-1] == "Zoë"


def test_a_lone_column_keeps_its_decimal_commas(read):
    assert list(read("rt\n0,5\n0,75\n")["rt"]) == [0.5, 0.75]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("id,rt\n", "a.csv", "no rows"),
        ("id,rt\n1,0.5\n1,0.6\n1,0,7\n1,0.4\n", "a.csv", "line 4 has 3 cells"),
        ("id,rt\n1,0.5\n1,#DIV/0!\n", "a.csv", "row 2 below the header.*#DIV/0!"),
        ("id,rt\n1,\n1,\n", "a.csv", "'rt' is empty"),
        ("id,rt\n1,0.5\n", "a.xlsx", "Cannot read"),
        ("id,rt\n1,0.5\n", "a.csv.gz", "Cannot read"),
        ("id,rt\n1,0.5\n", "a.mat", "Save .* as CSV"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, text, name, message):
    with pytest.raises(InputError, match=message):
        read(text, name)


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_ROWS", "MOST_COLUMNS"])
def test_input_past_a_limit_is_refused(limit, clean, read, monkeypatch):
    monkeypatch.setattr(formats, limit, 5)
    with pytest.raises(InputError, match=r"more than 5 .* limit"):
        read(clean)


def test_the_participant_is_the_part_of_the_path_that_differs(clean, same, tmp_path):
    for name, own in clean.groupby("participant"):
        (tmp_path / f"lab_{name}").mkdir()
        units = 1000 if name == "7" else 1
        own = own.assign(rt=own["rt"] * units, ssd=own["ssd"] * units).drop(columns="participant")
        own.to_csv(tmp_path / f"lab_{name}" / "task.csv", index=False)
    (tmp_path / "README.txt").write_text("Our data.")
    (tmp_path / "people.csv").write_text("name,age\n007,40\n")
    for source in ([tmp_path / "lab_*" / "task.csv"], tmp_path):
        same(read_trials(source, columns={"ssd": "ssd"}, quiet=True))
    patterned = read_trials(tmp_path / "lab_*", participant_pattern=r"(lab_\w+)", quiet=True)
    assert list(patterned["participant"].unique()) == ["lab_007", "lab_7", "lab_NA"]


def test_files_with_other_headers_keep_their_order(clean, same, tmp_path):
    for number, (_, own) in enumerate(clean.groupby("participant")):
        own.rename(columns={"rt": "latency"} if number == 1 else {}).to_csv(tmp_path / f"{number}.csv")
    same(read_trials(tmp_path, quiet=True), ALL)


def test_the_same_data_in_two_formats_are_not_counted_twice(clean, tmp_path):
    clean.to_csv(tmp_path / "a.csv")
    assert len(read_trials([tmp_path / "a.csv", tmp_path], quiet=True)) == len(clean)
    clean.to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="same data"):
        read_trials(tmp_path)


def test_a_bids_folder_pools_runs_but_never_tasks(clean, same, tmp_path):
    kinds = clean["ssd"].notna().map({True: "stop", False: "go"})
    events = clean.assign(onset=1.0, duration=1.0, trial_type=kinds).rename(columns={"rt": "response_time"})
    for (name, run), own in events.groupby(["participant", (clean["trial"] - 1) // 80 + 1]):
        folder = tmp_path / f"sub-{name}" / "func"
        folder.mkdir(parents=True, exist_ok=True)
        own = pd.concat([own, pd.DataFrame({"onset": [9.0], "trial_type": "rest"})]).drop(
            columns="participant"
        )
        for task in ("stop", "other"):
            own.to_csv(
                folder / f"sub-{name}_task-{task}_run-{run}_events.tsv", sep="\t", na_rep="n/a", index=False
            )
    with pytest.raises(InputError, match="--keep task="):
        read_trials(tmp_path)
    trials = read_trials(tmp_path, keep={"task": "stop"}, quiet=True)
    same(trials, expected=clean.assign(participant="sub-" + clean["participant"]))
    assert list(trials["block"].unique()) == ["1", "2"]
