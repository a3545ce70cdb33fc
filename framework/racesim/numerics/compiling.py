"""Compiling with Numba, behind a disk cache that notices changes in other files."""

import hashlib
import logging
import multiprocessing
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import sigutils
from numba.core.caching import FunctionCache, NullCache
from numba.core.ccallback import CFunc

# Fused multiply-add is allowed; assuming that there is no NaN or infinity is not.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
_PACKAGE_PARENT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (racesim[\w.]*) import ", re.MULTILINE)


def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a module-level function on first use, and keep the result on disk.

    With `allocates=False` it can create no arrays, and in return counts no references to them.
    Other options go to `numba.njit`.
    """
    if function is None:
        return lambda function: kernel(function, **options)
    options["_nrt"] = options.pop("allocates", True)
    compiled = numba.njit(function, **{**_OPTIONS, "nogil": True, "no_cfunc_wrapper": True, **options})
    compiled._cache = _disk_cache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, and that allocates nothing, into its callers."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, forceinline=True, _nrt=False, **wrappers, **_OPTIONS)


def entry_point(function: Any, signature: Any, owner: Any = None) -> CFunc:
    """Compile a function that allocates nothing into a C function, for kernels to call by address.

    A closure is cached under the name of `owner`, the module-level function that it was made for.
    """
    if owner is not None:
        function.__qualname__ = f"{owner.__module__}.{owner.__qualname__}"
    compiled: Any = CFunc(function, sigutils.normalize_signature(signature), {}, {**_OPTIONS, "_nrt": False})
    compiled._cache = _disk_cache(owner or function)
    compiled.compile()
    return compiled


def _disk_cache(function: Any) -> Any:
    try:
        return _ImportAwareCache(function)
    except RuntimeError:  # Numba has found no folder that it can write to.
        _warn_of_no_cache()
        return NullCache()


@cache
def _warn_of_no_cache() -> None:
    if multiprocessing.parent_process() is None:
        logging.getLogger(__name__).warning(
            "Compiled code cannot be kept, so every process compiles anew. "
            "Set NUMBA_CACHE_DIR to a folder that you can write to."
        )


class _ImportAwareCache(FunctionCache):
    """Numba's own cache looks at one file, so it would keep code compiled from an older helper.

    The stamp joins the index's version, which is compared before the types in it, perhaps since renamed,
    are unpickled.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _stamp(Path(function.__code__.co_filename))
        self._cache_file._version = f"{numba.__version__} {self._cache_file._source_stamp}"


@cache
def _stamp(path: Path) -> str:
    sources: dict[Path, bytes] = {}
    waiting = [path]
    while waiting:
        if (file := waiting.pop()) not in sources:
            sources[file], imported = _source_and_imports(file)
            waiting += imported
    return hashlib.sha256(b"".join(sources.values())).hexdigest()


@cache
def _source_and_imports(file: Path) -> tuple[bytes, list[Path]]:
    source = file.read_bytes()
    stems = [_PACKAGE_PARENT.joinpath(*name.decode().split(".")) for name in _IMPORT.findall(source)]
    return source, [stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py") for stem in stems]
