"""Whose code a module is, and digests of modules' source."""

import ast
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

PACKAGE = "racesim"
PACKAGE_FOLDER = Path(__file__).parents[1]
_INSTALLED = [
    Path(folder).resolve()
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    if Path(folder) != Path(sys.prefix)  # Windows lists the prefix itself
]


def is_builtin(module: str | None) -> bool:
    return (module or "").partition(".")[0] == PACKAGE


def is_users(module: str | None) -> bool:
    """Whether a module is a user's own: a script, a notebook, or Python files that are not installed."""
    if is_builtin(module):
        return False
    if module is None or module == "__main__" or module not in sys.modules:
        return (module or "").partition(".")[0] not in sys.stdlib_module_names
    namespace = vars(sys.modules[module])
    file = namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None)
    return file is not None and _is_users_file(file)


@cache
def _is_users_file(file: str) -> bool:
    path = Path(file).resolve()
    installed = "site-packages" in path.parts or any(path.is_relative_to(root) for root in _INSTALLED)
    return not installed and path.suffix in ("", ".py")


@cache
def package_digest() -> str:
    """Tells installations of racesim apart, whatever their version numbers say."""
    files = (file for file in PACKAGE_FOLDER.rglob("*.py") if file.parent != PACKAGE_FOLDER / "scenarios")
    each = (hashlib.sha256(file.read_text(encoding="utf-8").encode()).digest() for file in files)
    return hashlib.sha256(b"".join(sorted(each))).hexdigest()


def source_file(module: str) -> Path | None:
    """The file of one of racesim's or the user's modules, found without importing it."""
    top, *parts = module.split(".")
    if top == PACKAGE:
        base = PACKAGE_FOLDER
    else:
        loaded = getattr(sys.modules.get(top), "__spec__", None)
        spec = loaded or PathFinder.find_spec(top)
        place = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
        if not place or not _is_users_file(place):
            return None
        base = Path(place).with_suffix("")
    base = base.joinpath(*parts)
    return next((file for file in (base / "__init__.py", base.with_suffix(".py")) if file.is_file()), None)


def source_digest(module: str, names: tuple[str, ...] = ()) -> str:
    """A digest of a module and all that it imports from racesim and the user, but for comments and docs.

    With `names`, of a package, only the modules that those names come from count.
    """
    digests: dict[str, str] = {}
    seen = set()
    pending: list[tuple[str, str | None]] = [(module, name) for name in names] or [(module, None)]
    while pending:
        module, name = wanted = pending.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        if name and source_file(f"{module}.{name}"):
            pending.append((f"{module}.{name}", None))
        elif module == PACKAGE:
            pending.append((f"{PACKAGE}.api", None))
        elif file := source_file(module):
            # racesim's code is read once, like its import. A user's may have changed since.
            stamp = None if is_builtin(module) else (file.stat().st_mtime_ns, file.stat().st_size)
            digest, imports = _read(file, module, stamp)
            passed_on = [source for source in imports if name and source[1] == name]
            if passed_on and file.stem == "__init__":
                pending += passed_on
            else:
                digests[module] = digest
                pending += imports
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


@lru_cache(maxsize=1024)
def _read(file: Path, module: str, stamp: object) -> tuple[str, list[tuple[str, str | None]]]:
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    imports: list[tuple[str, str | None]] = []

    def words(node: Any) -> Iterator[str]:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            return
        if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
            return
        if isinstance(node, ast.Import):
            imports.extend((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            imports.extend((source, None if alias.name == "*" else alias.name) for alias in node.names)
        yield type(node).__name__
        for field, value in ast.iter_fields(node):
            # Empty fields are left out, because each version of Python adds some.
            if value is not None and value != []:
                yield field
                for item in value if isinstance(value, list) else [value]:
                    yield from words(item) if isinstance(item, ast.AST) else [repr(item)]
        yield ")"

    return hashlib.sha256(" ".join(words(ast.parse(file.read_bytes()))).encode()).hexdigest(), imports
