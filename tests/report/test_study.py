import re

import attrs
import numpy as np
import pandas as pd
import pytest

import racesim as rs


@pytest.mark.parametrize(
    ("kind", "figures", "text"),
    [
        ("strategies", ["accuracy", "model-selection", "states"], "0 of 400 fits failed"),
        (
            "recovery",
            ["coverage-bayes", "estimates-bayes", "recovery-bayes", "trade-offs-bayes", "zip"],
            "Cases with a second mode: 1.",
        ),
        ("factorial", ["bias-ssrt", "factors", "heat-map", "rmse-ssrt"], "on a bound on at most 25.0%"),
        ("candidates", ["confusion"], "Model recovery"),
        ("calibration", ["calibration-sampler", "recovery-sampler"], "Fails on b (too wide)."),
    ],
)
def test_the_report_has_the_sections_that_suit_the_tables(made_up, tmp_path, kind, figures, text):
    tables = made_up(kind)
    html = rs.write_report(tables, tmp_path).read_text(encoding="utf-8")
    assert text in html
    assert not re.search(r"(src|href)=\"(https?:)?//", html)
    for suffix in ("png", "pdf"):
        assert sorted(path.stem for path in tmp_path.glob(f"figures/*.{suffix}")) == figures
    if kind == "factorial":
        assert list(pd.read_csv(tmp_path / "differences.csv")) == list(rs.paired_differences(tables))
    written = pd.read_csv(tmp_path / "summary.csv")
    assert written.value.tolist() == pytest.approx(rs.summarise(tables).value.tolist(), nan_ok=True)


@pytest.mark.parametrize("kind", ["strategies", "recovery", "factorial", "candidates", "calibration"])
@pytest.mark.parametrize("raised", [False, True])
def test_a_study_in_which_every_fit_failed_says_so(made_up, tmp_path, kind, raised):
    tables = made_up(kind)
    estimates = tables.estimates.assign(status="error: <boom>")
    if raised:
        estimates = estimates.assign(
            target=np.nan, truth=np.nan, estimate=np.nan, rank=np.nan
        ).drop_duplicates()
    html = rs.write_report(attrs.evolve(tables, estimates=estimates, example=None), tmp_path).read_text(
        encoding="utf-8"
    )
    assert re.search(r"([\d,]+) of \1 fits failed", html)
    assert "error: &lt;boom&gt;" in html


@pytest.mark.parametrize("kind", ["strategies", "recovery", "candidates"])
def test_a_single_replication_makes_a_report(made_up, tmp_path, kind):
    tables = made_up(kind)
    first = tables.estimates.query("replication == 0")
    tables = attrs.evolve(tables, estimates=first, description={"replications": 9}, example=None)
    assert "1 of 9 replications" in rs.write_report(tables, tmp_path, formats=()).read_text(encoding="utf-8")


def test_a_users_metric_joins_the_summary_and_has_its_figure(made_up, tmp_path):
    tables = made_up("candidates")
    page = rs.write_report(tables, tmp_path, metrics={"high": lambda rows: rows.estimate > 3}, formats="png")
    assert "Your metrics" in page.read_text(encoding="utf-8")
    assert {"high", "mean"} <= set(pd.read_csv(tmp_path / "summary.csv").metric)
    assert [path.name for path in tmp_path.glob("figures/high*")] == ["high.png"]


def test_levels_that_are_nearly_alike_are_kept_apart_in_tables_and_figures(made_up, tmp_path):
    tables = attrs.evolve(made_up("candidates"), conditions=pd.DataFrame({"stay": [0.50001, 0.50002]}))
    assert ">0.50002<" in rs.write_report(tables, tmp_path, formats=()).read_text(encoding="utf-8")
    rows = rs.plot_confusion(tables).axes[0].get_yticklabels()
    assert [row.get_text() for row in rows] == ["stay = 0.50001", "stay = 0.50002"]
    ticks = rs.plot_metric(tables, "mean").axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["0.50001", "0.50002"]


@pytest.mark.parametrize(("kind", "kept"), [("recovery", True), ("calibration", False)])
def test_kept_people_get_errors_over_people(made_up, tmp_path, kind, kept):
    assert (
        "errors over people"
        in rs.write_report(made_up(kind), tmp_path, formats=()).read_text(encoding="utf-8")
    ) == kept


def test_missing_intervals_and_missing_truths_show_on_the_page(made_up, tmp_path):
    tables = made_up("recovery")
    rows = tables.estimates.copy()
    rows.loc[(rows.target == "ssrt") & (rows.replication < 35), ["lower", "upper"]] = np.nan
    other = rows[rows.target == "ssrt"].assign(condition=1, truth=np.nan)
    changed = {"estimates": pd.concat([rows, other]), "conditions": pd.DataFrame({"model": ["one", "other"]})}
    html = rs.write_report(attrs.evolve(tables, **changed), tmp_path, formats=()).read_text(encoding="utf-8")
    assert "lacks its interval 350 times" in html
    assert re.findall(r">(one|other|ssrt)<", html.split("Without a true value</h2>")[1]) == ["other", "ssrt"]


def test_messages_that_differ_in_their_numbers_show_the_range(made_up, tmp_path):
    tables = made_up("candidates")
    notes = [f"{1 + number % 12} of {1000 * (1 + number % 2):,} draws diverged" for number in range(50)]
    noted = tables.estimates.assign(notes=np.array(notes)[tables.estimates.replication])
    html = rs.write_report(attrs.evolve(tables, estimates=noted), tmp_path, formats=()).read_text(
        encoding="utf-8"
    )
    assert "1-12 of 1,000-2,000 draws diverged" in html.replace("\N{EN DASH}", "-")


def test_the_whole_samples_targets_have_a_section_of_their_own(made_up, tmp_path):
    tables = made_up("recovery")
    people = tables.estimates.query("target == 'ssrt'").astype({"target": object})
    sample = people.query("participant == 1").assign(participant=np.nan, target="average(ssrt)")
    tables = attrs.evolve(tables, estimates=pd.concat([people, sample], ignore_index=True))
    before, after = (
        rs.write_report(tables, tmp_path, formats=())
        .read_text(encoding="utf-8")
        .split("The whole sample</h2>")
    )
    assert ("average(ssrt)" in before, "average(ssrt)" in after) == (False, True)
