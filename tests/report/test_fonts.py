import io

import pandas as pd
import pytest

import racesim as rs
from racesim.report import fonts
from racesim.report.text import figure_text


@pytest.mark.filterwarnings("error")
def test_a_character_comes_from_whichever_font_has_it():
    # DejaVu Sans lacks it, and the STIX fonts that come with Matplotlib have it.
    name = "\N{MATHEMATICAL SCRIPT CAPITAL A}"
    figure = rs.plot_states(pd.DataFrame({"rt": [0.5, 0.9], f"fitted_state[{name}]": [1, 2]}))
    for kind in ("png", "pdf"):
        figure.savefig(io.BytesIO(), format=kind)
    assert figure.axes[1].get_title("left") == name


def test_a_character_that_no_font_has_shows_its_number():
    fonts._warn_once.cache_clear()
    with pytest.warns(UserWarning, match="No installed font"):
        assert figure_text("é\U0003fffd") == "é<3FFFD>"
