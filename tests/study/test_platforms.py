"""What other systems and disks do to a run, imitated here."""

import errno
import os
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from racesim import files
from racesim.execution import scheduler
from racesim.storage import store


def test_files_that_another_program_holds_for_a_moment_do_not_end_a_run(toy, tmp_path, monkeypatch, exported):
    study, tries = toy.study(keep="trials"), Counter()
    expected = exported(toy.run(study))

    def held_at_first(method):
        def call(path, *arguments, **options):
            if path.is_relative_to(tmp_path / "out"):
                tries[method, path] += 1
                if tries[method, path] % 2:
                    raise PermissionError(errno.EACCES, "The file is being used by another process")
            return method(path, *arguments, **options)

        return call

    monkeypatch.setattr(files, "SECONDS_OF_PATIENCE", 30)
    monkeypatch.setattr(store, "SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr(scheduler, "MOST_REPLICATIONS_A_TASK", 2)
    for name in ("replace", "unlink", "read_bytes"):
        monkeypatch.setattr(Path, name, held_at_first(getattr(Path, name)))
    toy.run(study.replace(estimators={"old": toy.mean}), tmp_path / "out")
    results = toy.run(study, tmp_path / "out")
    assert results.delete_stale() == 6 and exported(results) == expected
    assert results.report(sections=()).exists()

    monkeypatch.setattr(files, "SECONDS_OF_PATIENCE", 0)
    with pytest.raises(PermissionError, match="Another program may have the file open"):
        toy.run(study, tmp_path / "out")


def test_a_file_that_is_open_is_replaced_once_it_closes(tmp_path):
    """Only Windows refuses to replace it at once."""
    files.write_whole(path := tmp_path / "held", b"old")
    closing = threading.Timer(0.5, path.open("rb").close)
    closing.start()
    files.write_whole(path, b"new")
    closing.join()
    assert path.read_bytes() == b"new"


def test_a_run_with_nothing_new_replaces_no_file(toy, tmp_path):
    toy.run(toy.study(), tmp_path)
    before = (tmp_path / "manifest.json").stat()
    assert toy.run(toy.study(), tmp_path).status().complete
    assert os.path.samestat(before, (tmp_path / "manifest.json").stat())


@pytest.mark.parametrize("code", ["ENOSYS", "ENOLCK", "EOPNOTSUPP"])
def test_a_disk_without_locks_takes_a_run_even_after_a_killed_one(toy, tmp_path, monkeypatch, caplog, code):
    fcntl = pytest.importorskip("fcntl")

    def flock(*_):
        raise OSError(getattr(errno, code), "No locks here")

    monkeypatch.setattr(fcntl, "flock", flock)
    with store.Store(tmp_path).claimed():  # All that a killed run leaves is there.
        assert toy.run(toy.study(), tmp_path).status().complete
    assert "cannot be locked (No locks here)" in caplog.text


def test_a_pipe_that_lacks_a_letter_does_not_cost_the_report(tmp_path):
    (tmp_path / "trials.csv").write_text("participant,rt\na,0.4\na,0.5\nb,0.6\n")
    (tmp_path / "mine.py").write_text("def least(data): return {'τ-min': data.rt.min()}", encoding="utf-8")
    line = ["fit", "trials.csv", "--estimator", "mine.py:least", "--workers", "1", "--out", "out"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [sys.executable, "-m", "racesim", *line],
        cwd=tmp_path,
        env=environment,
        input=b"",
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0 and rb"\u03c4-min" in done.stdout
    assert "τ-min" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_kernels_run_without_any_place_for_a_cache(script, tmp_path):
    (tmp_path / "__pycache__").touch()  # No folder can be made in a file, whatever one's rights.
    source = """
        from racesim.numerics.compiling import kernel
        from numba.misc.appdirs import AppDirs

        AppDirs.user_cache_dir = "__pycache__"
        print(kernel(lambda x: 2 * x)(21), kernel(lambda x: 3 * x)(21))
    """
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    output = script(source, env=environment).communicate(timeout=120)[0]
    assert "42 63" in output and output.count("Set NUMBA_CACHE_DIR") == 1, output
