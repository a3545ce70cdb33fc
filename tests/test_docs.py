"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import racesim as rs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "example.py"
    script.write_text("\n".join(blocks(page)), encoding="utf-8")
    exec(compile(script.read_text(encoding="utf-8"), script, "exec"), {"__name__": "__main__"})


@each_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name():
    listed = re.findall(
        r"^### (\w+)$", (ROOT / "docs/reference.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    assert sorted(listed) == rs.__all__
