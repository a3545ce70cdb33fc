"""Whose code a module is, and what tells one version of it from another."""

import ast
import hashlib
import importlib.metadata
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

PACKAGE = "racesim"
PACKAGE_FOLDER = Path(__file__).parents[1]
# Upgrading these leaves results current. A run records their versions.
BASE_LIBRARIES = ("numpy", "scipy", "pandas", "numba")
_PUBLIC_NAMES = f"{PACKAGE}.api"
_INSTALLED = [
    Path(folder).resolve()
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    if Path(folder) != Path(sys.prefix)  # Windows lists the prefix itself
]


def is_builtin(module: str | None) -> bool:
    return _top(module) == PACKAGE


def is_standard(module: str | None) -> bool:
    """Whether a module is Python's, racesim's, that of its classes, or a base library's."""
    return _top(module) in (PACKAGE, "attr", "attrs", *BASE_LIBRARIES) or (
        _top(module) in sys.stdlib_module_names and not is_users(module)
    )


def is_users(module: str | None) -> bool:
    """Whether a module is a user's own: a script, a notebook, or Python files that are not installed."""
    if is_builtin(module):
        return False
    if module is None or module == "__main__" or module not in sys.modules:
        return _top(module) not in sys.stdlib_module_names
    place = _place(module)
    return place is not None and not _is_installed(place) and not place.endswith((".so", ".pyd"))


def is_uninstalled(module: str) -> bool:
    """Whether importing a module would load a user's files. It imports nothing."""
    top = _top(module)
    if top in sys.modules:
        place = _place(top)
    else:
        spec = find_spec(top)
        file = spec.origin if spec and spec.has_location else None
        place = next(iter(spec.submodule_search_locations or ()), file) if spec else None
    return top != PACKAGE and place is not None and not _is_installed(place)


def version(module: str) -> str | None:
    """What tells apart the versions of a module that is not a user's Python code."""
    if is_builtin(module):
        return source_digest(module)
    return None if is_standard(module) else _library_version(module, _place(module))


def users_files() -> dict[str, int]:
    """When each file of the user's that has been imported was last changed."""
    places = (_place(module) for module in list(sys.modules) if module != "__main__")
    files = (Path(place) for place in places if isinstance(place, str) and not _is_installed(place))
    return {str(file): file.stat().st_mtime_ns for file in files if file.is_file()}


@cache
def package_digest() -> str:
    """Tells installations of racesim apart, whatever their version numbers say."""
    each = (hashlib.sha256(file.read_text(encoding="utf-8").encode()).digest() for file in _files().values())
    return hashlib.sha256(b"".join(sorted(each))).hexdigest()


@cache
def source_digest(module: str) -> str:
    """A digest of one of racesim's modules and all of racesim that it imports, but for comments and docs."""
    digests: dict[str, str] = {}
    pending = [module]
    while pending:
        module = pending.pop()
        module = _PUBLIC_NAMES if module == PACKAGE else module
        if module in _files() and module not in digests:
            digests[module], imports = _read(module)
            for source, name in imports:
                pending += (name != "*" and origins(source, [name])) or [source]
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


def origins(module: str, names: Collection[str]) -> list[str]:
    """Where those of the names come from that one of racesim's modules has. A package only passes them on."""
    found = [f"{module}.{name}" for name in names if f"{module}.{name}" in _files()]
    if module == PACKAGE:
        return found + origins(_PUBLIC_NAMES, names)
    if module != _PUBLIC_NAMES and (module not in _files() or _files()[module].stem != "__init__"):
        return [module]
    for source, name in _read(module)[1]:
        if is_builtin(source) and source != module and (name == "*" or name in names):
            found += origins(source, names if name == "*" else [name])
    return found


def _top(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _place(module: str) -> str | None:
    """The file or folder of a module that is loaded."""
    namespace = getattr(sys.modules.get(module), "__dict__", {})
    return namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None)


@cache
def _is_installed(place: str) -> bool:
    path = Path(place).resolve()
    return "site-packages" in path.parts or any(path.is_relative_to(root) for root in _INSTALLED)


@cache  # like the module, which a process loads once
def _library_version(module: str, place: str | None) -> str:
    if place and not _is_installed(place) and Path(place).is_file():  # a user's compiled extension
        return hashlib.sha256(Path(place).read_bytes()).hexdigest()
    try:
        return importlib.metadata.version(_top(module))
    except (importlib.metadata.PackageNotFoundError, ValueError):
        return " ".join(map(importlib.metadata.version, sorted(_distributions().get(_top(module), ()))))


_distributions = cache(importlib.metadata.packages_distributions)


@cache
def _files() -> dict[str, Path]:
    """racesim's modules. They are listed, since a disk that ignores case would find `DDM` in `ddm.py`."""
    found = {}
    for file in PACKAGE_FOLDER.rglob("*.py"):
        parts = file.relative_to(PACKAGE_FOLDER).with_suffix("").parts
        if parts[0] != "scenarios":
            found[".".join([PACKAGE, *parts]).removesuffix(".__init__")] = file
    return found


@cache
def _read(module: str) -> tuple[str, list[tuple[str, str]]]:
    """A digest of a module's syntax, and each module that it imports from, with the name that it takes."""
    file = _files()[module]
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    imports: list[tuple[str, str]] = []

    def words(node: Any) -> Iterator[str]:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            return
        if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
            return
        if isinstance(node, ast.Import):
            imports.extend((alias.name, "*") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            imports.extend((source, alias.name) for alias in node.names)
        yield type(node).__name__
        for field, value in ast.iter_fields(node):
            # Empty fields are left out, because each version of Python adds some.
            if value is not None and value != []:
                yield field
                for item in value if isinstance(value, list) else [value]:
                    yield from words(item) if isinstance(item, ast.AST) else [ascii(item)]
        yield ")"

    return hashlib.sha256(" ".join(words(ast.parse(file.read_bytes()))).encode()).hexdigest(), imports
