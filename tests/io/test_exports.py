import errno

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from racesim.cli import main
from racesim.errors import InputError
from racesim.io import convert_trials


@pytest.mark.parametrize("labels", [("1", "2"), ("LEFT", "RIGHT"), ("go", "true"), ("a", "A"), ("0.5", "x")])
def test_no_two_of_dmcs_factors_share_a_level(labels, clean):
    table = convert_trials(clean.replace(dict(zip(("left", "right"), labels, strict=True))), "dmc")
    levels = [level for name in ("S", "SS", "R") for level in table[name].unique()]
    assert len(set(levels)) == 7 and not {"true", "false"} & set(levels) and "." not in "".join(levels)


@pytest.mark.parametrize("layout", ["dmc", "emc2"])
def test_a_response_of_unknown_choice_is_refused_with_a_way_out(layout, clean, read, same):
    clean.loc[clean["ssd"].notna(), ["response", "correct"]] = np.nan
    with pytest.raises(InputError, match=r"unknown choice.*--column response= --column correct="):
        convert_trials(read(clean), layout)
    table = convert_trials(read(clean, columns={"response": "", "correct": ""}), layout)
    assert list(table["R"].fillna("NR") != "NR") == list(clean["rt"] > 0)
    same(read(table))


def test_other_kinds_of_trial_are_refused(clean):
    with pytest.raises(InputError, match="cannot hold ignore trials"):
        convert_trials(clean.assign(trial_kind=np.where(clean["ssd"].isna(), "go", "ignore")), "beests")


def test_a_full_disk_leaves_no_file_and_allows_another_try(clean, same, tmp_path, monkeypatch):
    def run_out_of_space(frame, path, **options):
        path.write_text("participant,rt\n")
        raise OSError(errno.ENOSPC, "No space left on device")

    clean.to_csv(tmp_path / "in.csv", index=False)
    command = ["convert", str(tmp_path / "in.csv"), "--out", str(tmp_path / "out" / "a.csv.gz")]
    with monkeypatch.context() as patch:
        patch.setattr(pd.DataFrame, "to_csv", run_out_of_space)
        assert "No space left" in CliRunner().invoke(main, command).output
    assert not list((tmp_path / "out").iterdir())
    assert CliRunner().invoke(main, command).exit_code == 0
    same(pd.read_csv(tmp_path / "out" / "a.csv.gz"), "rt ssd")
