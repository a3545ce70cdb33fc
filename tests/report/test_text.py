import pandas as pd
import pytest

from racesim.report import text


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_no_cell_or_heading_becomes_a_formula(tmp_path, dtype):
    frame = pd.DataFrame({"=h": pd.Series(["=1+1", "@x", "-0.5", "ok", None], dtype=dtype), "n": -1.5})
    text.write_csv(frame, tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines == ["'=h,n", "'=1+1,-1.5", "'@x,-1.5", "-0.5,-1.5", "ok,-1.5", ",-1.5"]
    assert frame.iloc[0, 0] == "=1+1"


def test_escapes():
    assert text.file_name("../a/B c") == "a-b-c"
    assert text.latex_text("a_b & 5%\n\\x") == r"a\_b \& 5\% \textbackslash{}x"
    assert text.markdown_text("a|b <i>") == r"a\|b \<i\>"
