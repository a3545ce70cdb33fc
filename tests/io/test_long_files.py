import pytest

import racesim as rs
from racesim.io import delimited


@pytest.mark.parametrize("long_file_bytes", [0, 10**9])
def test_labels_and_quoted_line_breaks_may_first_come_late(tmp_path, monkeypatch, long_file_bytes):
    monkeypatch.setattr(delimited, "START_BYTES", 4096)
    monkeypatch.setattr(delimited, "LONG_FILE_BYTES", long_file_bytes)
    people = [f"p{row // 10}" for row in range(3000)]
    remarks = ["fine"] * 1500 + ["dozed\n\noff"] * 1500
    rows = [
        f"{who},{0.3 + row * 7 % 10 / 50},{remark if row < 1500 else chr(34) + remark + chr(34)}"
        for row, (who, remark) in enumerate(zip(people, remarks, strict=True))
    ]
    (path := tmp_path / "trials.csv").write_text(
        "\n".join(['"participant","rt","remark"', *rows, ""]), newline=""
    )
    trials = rs.read_trials(path, quiet=True)
    assert trials["participant"].tolist() == people and trials["remark"].tolist() == remarks
