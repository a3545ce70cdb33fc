"""Fast simulation studies of response-time models."""

from difflib import get_close_matches
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from racesim.api import *  # noqa: F403

# Their names are found without loading Numba.
_LIGHT_PACKAGES = ("io", "estimators.ssrt", "metrics", "report", "study", "fitting")


# The public names load on first use, so that the command line's help needs no NumPy.
def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "__all__":
        return __dir__()
    hint = ""
    if not name.startswith("_"):
        for package in _LIGHT_PACKAGES:
            if name in (module := import_module(f"racesim.{package}")).__all__:
                return globals().setdefault(name, getattr(module, name))
        if name in __dir__():
            return globals().setdefault(name, getattr(import_module("racesim.api"), name))
        if name in globals():  # a package that has just been loaded
            return globals()[name]
        hint = "".join(f". Did you mean {near!r}?" for near in get_close_matches(name, __dir__(), 1))
    raise AttributeError(f"module 'racesim' has no attribute {name!r}{hint}")


def __dir__() -> list[str]:
    return import_module("racesim.api").PUBLIC_NAMES
