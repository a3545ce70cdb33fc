import base64
import io
import re

import pandas as pd
import pytest
from PIL import Image

import racesim as rs
from racesim.report.page import Page


def test_users_text_stays_text(tmp_path):
    name = r"<b>$\nope$"
    page = Page(name)
    page.table(pd.DataFrame({name: [name]}), name)
    trials = pd.DataFrame({"rt": [0.5, 0.9], "true_state": [1, 2], f"fitted_state[{name}]": [1, 0]})
    page.figure(rs.plot_states(trials), "../" + name, name)
    html = page.write(tmp_path).read_text()
    assert "<b>" not in html
    assert "&lt;b&gt;" in html
    assert sorted(path.name for path in (tmp_path / "figures").iterdir()) == ["b-nope.pdf", "b-nope.png"]


def test_an_earlier_report_is_replaced_and_the_users_files_stay(tmp_path):
    first = Page("first")
    first.csv(pd.DataFrame({"a": [1]}), "old.csv")
    first.write(tmp_path)
    (tmp_path / "figures").mkdir(exist_ok=True)
    (tmp_path / "figures" / "mine.png").write_text("mine")
    assert "second" in Page("second").write(tmp_path).read_text()
    assert not (tmp_path / "old.csv").exists()
    assert (tmp_path / "figures" / "mine.png").read_text() == "mine"


def test_a_users_file_in_the_way_stops_the_report(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(rs.InputError, match="not from a racesim report"):
        Page("new").write(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_figures_are_kept_in_the_chosen_formats_and_the_page_shows_the_same_pixels(tmp_path):
    page = Page("formats", ["png", "svg"])
    page.figure(rs.plot_states(pd.DataFrame({"rt": [0.5, 0.9], "fitted_state": [1, 2]})), "states")
    html = page.write(tmp_path).read_text()
    assert sorted(path.name for path in (tmp_path / "figures").iterdir()) == ["states.png", "states.svg"]
    assert re.findall('href="figures/(.*?)"', html) == ["states.png", "states.svg"]
    shown = Image.open(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', html)[1])))
    with Image.open(tmp_path / "figures" / "states.png") as kept:
        assert shown.convert("RGB").tobytes() == kept.convert("RGB").tobytes()
    with pytest.raises(rs.InputError, match="svg"):
        Page("formats", "svgs")


def test_a_long_name_may_break_and_stays_text():
    page = Page("")
    page.table(pd.DataFrame({"target": ["go.drift[difficulty=<easy>,match=True]"]}))
    assert "go.drift<wbr>[difficulty=&lt;easy&gt;,<wbr>match=True]" in page.html()
