"""The package's files import each other in no circle, and its classes have names of their own."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import racesim

ROOT = Path(racesim.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in ROOT.rglob("*.py")
}


def imported(tree):
    """Also inside functions, and for type checking alone. The top level loads its names on first use."""
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            inner = f"{node.module}.{alias.name}"
            if (module := inner if inner in TREES else node.module) in TREES and module != "racesim":
                yield module


def test_no_files_import_each_other():
    order = graphlib.TopologicalSorter(
        {name: set(imported(tree)) for name, tree in TREES.items()}
    ).static_order()
    assert set(order) == set(TREES)


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []
