import io

import pandas as pd
import pytest

import racesim as rs
from racesim.report.style import one_line, wrapped


@pytest.mark.parametrize(
    ("text", "width", "lines"),
    [
        ("True go.threshold (s)", 18, ["True", "go.threshold (s)"]),
        ("go.drift[block=first,match=True]", 16, ["go.drift", "[block=first,", "match=True]"]),
        ("easy_minus_hard_interaction", 20, ["easy_minus_hard_", "interaction"]),
        ("a" * 12, 2, [*["aa"] * 4, "aa…"]),
    ],
)
def test_labels_break_at_the_best_place(text, width, lines):
    assert wrapped(text, width).split("\n") == lines


def test_a_row_label_keeps_what_tells_it_apart():
    assert one_line("go.drift[block=first,match=True]", 20) == "go.drift[first,True]"
    assert one_line("abcdefghijklmnop", 9) == "abc…lmnop"


@pytest.mark.filterwarnings("error")
def test_a_character_comes_from_whichever_font_has_it(caplog):
    # DejaVu Sans lacks it, and the STIX fonts that come with Matplotlib have it.
    name = "\N{MATHEMATICAL SCRIPT CAPITAL A}"
    figure = rs.plot_states(pd.DataFrame({"rt": [0.5, 0.9], f"fitted_state[{name}]": [1, 2]}))
    for kind in ("png", "pdf"):
        figure.savefig(io.BytesIO(), format=kind)
    assert figure.axes[1].get_title("left") == name
    assert "not found" not in caplog.text


def test_a_character_that_no_font_has_is_warned_of():
    figure = rs.plot_states(pd.DataFrame({"rt": [0.5, 0.9], "fitted_state[\U0003fffd]": [1, 2]}))
    with pytest.warns(UserWarning, match="missing from font"):
        figure.savefig(io.BytesIO(), format="png")
