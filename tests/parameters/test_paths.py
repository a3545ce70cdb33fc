import pytest

import racesim as rs

DESIGN = rs.Design(trials=8, factors={"difficulty": ["easy", "hard"], "stimulus": ["left", "right"]})
RACE = rs.Race(go=rs.Wald(drift=rs.by("difficulty", "match", values=2.0), threshold=1.5, t0=rs.fixed(0.2)))


def test_a_cell_or_part_of_one_can_be_set():
    changes = {"go.drift[match=False]": 1.0, "go.drift[match=True, difficulty=easy]": 3.0, "go.threshold": 1}
    assert rs.with_changes(RACE, changes).parameters(DESIGN) == {
        "go.drift[difficulty=easy,match=True]": 3.0,
        "go.drift[difficulty=easy,match=False]": 1.0,
        "go.drift[difficulty=hard,match=True]": 2.0,
        "go.drift[difficulty=hard,match=False]": 1.0,
        "go.threshold": 1.0,
        "go.t0": 0.2,
    }


def test_a_fixed_parameter_stays_fixed():
    assert rs.with_changes(RACE, {"go.t0": 0.3}).go.t0 == rs.fixed(0.3)


def test_changes_are_validated_together():
    staircase = rs.Staircase(start=0.2, upper=0.3)
    assert rs.with_changes(staircase, {"start": 0.5, "upper": 0.6}) == rs.Staircase(start=0.5, upper=0.6)
    with pytest.raises(rs.InputError, match="must lie between"):
        rs.with_changes(staircase, {"start": 0.5})


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("go.treshold", "Did you mean 'generator.go.threshold'"),
        ("og.threshold", "Did you mean 'generator.go.threshold'"),
        ("go.drift[dificulty=easy]", "Did you mean 'difficulty'"),
        ("go.drift[difficulty=eazy]", r"Unknown cell 'go.drift\[difficulty=eazy\]'"),
        ("go.drift[easy]", "Name a cell as in"),
        ("go.threshold[match=True]", "does not vary"),
        ("stop.mu", "generator.stop is None"),
    ],
)
def test_a_wrong_path_is_refused_with_the_nearest_right_one(path, message):
    with pytest.raises(rs.InputError, match=message):
        rs.with_changes(RACE, {path: 1.0}, "generator").check(DESIGN)


def test_values_come_from_tuples_or_a_function():
    table = {
        (level, match): 1.0 + match + (level == "easy")
        for level in ("easy", "hard")
        for match in (True, False)
    }
    races = [
        rs.with_changes(RACE, {"go.drift": rs.by("difficulty", "match", values=values)})
        for values in (table, lambda level, match: 1.0 + match + (level == "easy"))
    ]
    assert races[0].parameters(DESIGN) == races[1].parameters(DESIGN)
    assert races[0].parameters(DESIGN)["go.drift[difficulty=easy,match=True]"] == 3.0


@pytest.mark.parametrize(
    ("drift", "message"),
    [
        (rs.by("difficulty", values={"easy": 1.0}), r"go.drift\[difficulty=hard\] has no value"),
        (rs.by("difficulty", values=lambda level: -1.0), r"go.drift\[difficulty=easy\] must be"),
        (rs.by("dificulty", values=1.0), "Did you mean 'difficulty'"),
    ],
)
def test_a_bad_cell_is_named(drift, message):
    with pytest.raises(rs.InputError, match=message):
        rs.with_changes(RACE, {"go.drift": drift}).check(DESIGN)


def test_the_most_specific_cell_wins_in_any_order_and_stays_fixed():
    race = rs.with_changes(RACE, {"go.drift[difficulty=hard,match=False]": rs.fixed(1.0)})
    race = rs.with_changes(race, {"go.drift[difficulty=easy,match=False]": 0.7, "go.drift[match=False]": 0.5})
    values, free = race.parameters(DESIGN), rs.Bayes(race).priors_in(DESIGN)
    assert values["go.drift[difficulty=easy,match=False]"] == 0.7
    assert values["go.drift[difficulty=hard,match=False]"] == 0.5
    assert "go.drift[difficulty=hard,match=False]" not in free and len(free) == 4
