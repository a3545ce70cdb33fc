import json
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import racesim as rs
from racesim.execution import scheduler
from racesim.storage import store


def test_sixty_and_forty_are_a_hundred(toy, tmp_path, exported, fits_made):
    study = toy.study(replications=100)
    fresh, sixty = exported(toy.run(study)), exported(toy.run(study.replace(replications=60), tmp_path / "a"))
    fits_made.clear()
    assert exported(toy.run(study, tmp_path / "a")) == fresh
    assert len(fits_made) == 80
    assert exported(toy.run(study.replace(replications=60), tmp_path / "a")) == sixty
    assert len(fits_made) == 80 and rs.Results(tmp_path / "a").status().stale == {}


def test_levels_and_estimators_added_in_any_order_compute_only_what_is_new(
    toy, tmp_path, exported, fits_made
):
    def study(levels, *names):
        return toy.study(
            sweep=rs.grid({"generator.mean": levels}), estimators={n: getattr(toy, n) for n in names}
        )

    fresh = exported(toy.run(study([0.5, 1.5, 2.5], "mean", "noisy")))
    fits_made.clear()
    toy.run(study([2.5], "noisy"), tmp_path / "a")
    toy.run(study([2.5, 0.5], "noisy", "mean"), tmp_path / "a")
    assert exported(toy.run(study([2.5, 0.5, 1.5], "noisy", "mean"), tmp_path / "a")) == fresh
    assert exported(toy.run(study([0.5, 1.5, 2.5], "mean", "noisy"), tmp_path / "a")) == fresh
    assert Counter(fits_made) == {"mean": 18, "noisy": 18}
    assert len(rs.Results(tmp_path / "a").tables.truths) == 18


def test_editing_one_of_three_estimators_reruns_it_alone(toy, tmp_path, exported, fits_made):
    namespace = {"__name__": "__main__", "SHIFT": 1}
    exec("def third(data): return {'mean': SHIFT}", namespace)
    study, out = (
        toy.study(estimators={"mean": toy.mean, "noisy": toy.noisy, "third": namespace["third"]}),
        tmp_path / "a",
    )
    before = exported(toy.run(study, out))
    namespace["SHIFT"] = 2
    status = study.status(out)
    assert (status.stale, status.table["missing"].tolist()) == ({"third": 6}, [0, 0, 6])
    fits_made.clear()
    after = exported(toy.run(study, out))
    assert fits_made == ["third"] * 6
    assert before != after == exported(toy.run(study))

    namespace["SHIFT"] = 1  # stale results were not deleted, so undoing the edit costs nothing
    fits_made.clear()
    assert exported(results := toy.run(study, out)) == before and not fits_made
    assert results.delete_stale() == 6
    assert results.status().stale == {} and exported(rs.Results(out)) == before


@pytest.mark.parametrize("change", ["seed", "generator", "design"])
def test_other_data_make_everything_stale(toy, tmp_path, exported, change):
    toy.run(toy.study(), tmp_path / "a")
    study = toy.study(**{change: {"seed": 2, "generator": toy.Normal(sd=2), "design": toy.Trials(6)}[change]})
    results = toy.run(study, tmp_path / "a")
    assert results.status().stale == {"mean": 6, "noisy": 6}
    assert exported(results) == exported(toy.run(study))


def test_a_cache_that_a_run_fills_is_no_edit(toy, tmp_path, fits_made):
    calls = []
    study = toy.study(estimators={"counting": lambda data: calls.append(1) or {"mean": 0}})
    toy.run(study, tmp_path)
    toy.run(study, tmp_path)
    assert (len(fits_made), len(calls)) == (6, 6 + 3)  # three are replayed


def test_a_sample_resumes_between_its_people(toy, tmp_path, exported, fits_made):
    study = toy.study(generator=toy.People(5), replications=2)
    whole = exported(toy.run(study, tmp_path / "a"))
    lost = store.Store(tmp_path / "a")
    lost.drop_rows(
        lambda rows: ((rows["replication"] == 2) & (rows["fit"] % 2 == 1)).to_numpy(), ["replication", "fit"]
    )
    assert rs.Results(tmp_path / "a").status().table["missing"].tolist() == [1, 1]
    fits_made.clear()
    results = toy.run(study, tmp_path / "a")
    assert len(fits_made) == 4 and exported(results) == whole and len(results.tables.truths) == 10


def test_a_damaged_part_is_named_and_computed_again(toy, tmp_path, exported, caplog, fits_made):
    out = tmp_path / "a"
    toy.run(toy.study(replications=2), out)
    (part,) = (out / "estimates").iterdir()
    whole = exported(toy.run(toy.study(), out))
    content = bytearray(part.read_bytes())
    content[len(content) // 3] ^= 1
    part.write_bytes(content)
    opened = rs.Results(out)
    assert opened.status().damaged == [str(part)]
    assert part.name in opened.tables.description["notes"] and "Incomplete: 66.6%" in caplog.text
    fits_made.clear()
    assert exported(toy.run(toy.study(), out)) == whole
    assert len(fits_made) == 4 and part.name in caplog.text
    assert rs.Results(out).status().damaged == [] and len(pd.read_parquet(out / "estimates")) == 18


def test_a_damaged_manifest_is_restored_without_a_fit(toy, tmp_path, fits_made):
    toy.run(toy.study(), tmp_path)
    (tmp_path / "manifest.json").write_text('{"form')
    with pytest.raises(rs.InputError, match="damaged"):
        rs.Results(tmp_path)
    assert toy.run(toy.study(), tmp_path).status().complete and len(fits_made) == 12


def test_a_fit_that_is_stored_twice_counts_once(toy, tmp_path, exported):
    whole = exported(toy.run(toy.study(), tmp_path / "a"))
    toy.run(toy.study(replications=4), tmp_path / "b")
    shutil.copytree(tmp_path / "b/estimates", tmp_path / "a/estimates", dirs_exist_ok=True)
    assert exported(rs.Results(tmp_path / "a")) == whole


def test_a_long_run_leaves_few_parts(toy, tmp_path, monkeypatch, exported):
    whole = exported(toy.run(toy.study(replications=20)))
    monkeypatch.setattr(store, "SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr(store, "MOST_SMALL_PARTS", 8)
    monkeypatch.setattr(scheduler, "MOST_REPLICATIONS_A_TASK", 1)
    assert exported(toy.run(toy.study(replications=20), tmp_path / "a")) == whole
    assert len(list((tmp_path / "a/estimates").iterdir())) == 3


def test_a_folder_that_holds_something_else_is_refused_and_untouched(toy, tmp_path):
    (tmp_path / "manifest.json").write_text('{"mine": 1}')
    for out, message in ((tmp_path, "holds other files"), (tmp_path / "manifest.json/x", "is a file")):
        with pytest.raises(rs.InputError, match=message):
            toy.run(toy.study(), out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": 1}']


def test_an_estimator_that_cannot_fit_the_design_is_refused_before_a_folder_exists(tmp_path):
    race = rs.Race(go=rs.Wald(drift=3.0, threshold=1.5, t0=0.2))
    study = rs.Study(generator=race, design=rs.Design(trials=9), estimators={"ssrt": Picky()})
    with pytest.raises(rs.InputError, match="'ssrt' cannot be used: no column"):
        study.run(tmp_path / "a")
    assert not list(tmp_path.iterdir())


class Picky:
    def check(self, data):
        raise rs.InputError("no column")

    def fit(self, data, rng):
        raise AssertionError


def test_results_without_a_folder_get_a_new_one_for_their_report(toy, tmp_path, monkeypatch, fits_made):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/my-study").mkdir(parents=True)
    study = toy.study(title="My study", estimators={"mean": toy.mean})
    results = toy.run(study)
    assert results.folder is None
    assert results.report(sections=()) == tmp_path / "runs/my-study-2/report.html"
    assert toy.run(study, results.folder).status().complete and len(fits_made) == 6


def test_a_folder_of_the_first_release_opens_without_its_code(tmp_path, exported):
    stored = Path(__file__).parent / "stored" / "format-1"
    results = rs.Results(stored)
    assert exported(results).splitlines() == stored.with_suffix(".csv").read_bytes().splitlines()
    assert results.status().stale == {"median": 12} and len(results.failures()) > 0
    assert "fitted_state[binned]" in results.tables.example
    assert results.report(tmp_path / "report").is_file()
    assert len(pd.read_csv(tmp_path / "report" / "summary.csv")) > 0

    newer = shutil.copytree(stored, tmp_path / "newer")
    manifest = json.loads((newer / "manifest.json").read_text())
    (newer / "manifest.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(rs.InputError, match="Upgrade racesim"):
        rs.Results(newer)


def test_precision_gives_each_condition_what_it_needs_and_resumes_to_the_same(toy, tmp_path, exported):
    study = toy.study(sweep=rs.grid({"generator.sd": [0.01, 1.0]}))
    goal = rs.Precision("bias", 0.02, estimator="mean")
    results = toy.run(study, until=goal)
    bias = results.summary(metrics="bias").query("estimator == 'mean'")
    assert (bias["mcse"] <= 0.02).all()
    assert bias["n"].iloc[0] == 20 and 0.7 < bias["n"].iloc[1] / (1 / 5 / 0.02**2) < 1.5
    toy.run(study.replace(replications=700), tmp_path / "a")
    assert exported(toy.run(study, tmp_path / "a", until=goal)) == exported(results)


def test_precision_is_not_fooled_by_full_coverage_and_says_when_it_gives_up(toy, caplog):
    study = toy.study(estimators={"wide": lambda data: {"mean": (0, -1, 1)}})
    assert toy.run(study, until=rs.Precision("coverage", 0.01)).summary()["n"].max() >= 98
    assert toy.run(toy.study(), until=rs.Precision("bias", 1e-9, most=50)).summary()["n"].max() == 50
    assert "limit of 50" in caplog.text
    with pytest.raises(rs.InputError, match="Did you mean 'bias'"):
        rs.Precision("bais", 0.1)
    with pytest.raises(rs.InputError, match="no 'accuracy'"):
        toy.run(toy.study(), until=rs.Precision("accuracy", 0.1))


def test_a_dry_run_counts_what_is_missing_and_stores_nothing(toy, tmp_path, monkeypatch):
    monkeypatch.setattr("racesim.study.forecast.SECONDS", 0.2)
    study = toy.study(generator=toy.People(3), replications=400, sweep=rs.grid({"design.trials": [2, 3]}))
    forecast = study.dry_run(tmp_path / "a", workers=1)
    assert forecast.fits == 4800 and not (tmp_path / "a").exists()
    toy.run(study, tmp_path / "a")
    assert 0.5 < forecast.bytes / sum(part.stat().st_size for part in tmp_path.glob("a/estimates/*")) < 2
    assert study.replace(replications=410).dry_run(tmp_path / "a", workers=1).fits == 120
    assert repr(study.dry_run(tmp_path / "a", workers=1)) == "Nothing is left to do."


def test_three_merged_shards_are_the_study(toy, tmp_path, exported, fits_made):
    study = toy.study(sweep=rs.grid({"design.trials": [2, 3]}), replications=7)
    shards = [tmp_path / str(index) for index in (1, 2, 3)]
    for out in shards:
        toy.run(study, out, shard=f"{out.name}/3")
        toy.run(study, tmp_path / "shared", shard=(int(out.name), 3))
    assert len(fits_made) == 2 * 28
    whole = exported(rs.merge(shards, tmp_path / "all"))
    assert exported(toy.run(study, tmp_path / "all")) == exported(rs.Results(tmp_path / "shared")) == whole
    assert len(fits_made) == 2 * 28 and exported(toy.run(study)) == whole

    others = {
        "seed = 2": (study.replace(seed=2), "3/3"),
        "one of 4 shards": (study, "3/4"),
        "both shard 2/3": (study, "2/3"),
        "in their estimators": (study.replace(estimators={"mean": toy.noisy, "noisy": toy.noisy}), "3/3"),
        "generator or design": (study.replace(generator=toy.Normal(1)), "3/3"),
    }
    for number, (message, (other, shard)) in enumerate(others.items()):
        toy.run(other, tmp_path / f"other{number}", shard=shard)
        with pytest.raises(rs.InputError, match=message):
            rs.merge([*shards[:2], tmp_path / f"other{number}"], tmp_path / "none")
    with pytest.raises(rs.InputError, match="Shard 3/3 is not among them"):
        rs.merge(shards[:2], tmp_path / "none")
    assert not (tmp_path / "none").exists()
    assert not rs.merge(shards[:2], tmp_path / "some", partial=True).status().complete
