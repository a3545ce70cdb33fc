import pytest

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
