"""Fast simulation studies of response-time models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from racesim.api import *  # noqa: F403


# The public names load on first use, so that the command line's help needs no NumPy.
def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if not name.startswith("_") or name == "__all__":
        api = import_module("racesim.api")
        if name == "__all__":
            return api.PUBLIC_NAMES
        if name in api.PUBLIC_NAMES:
            return getattr(api, name)
    if name in globals():
        return globals()[name]
    raise AttributeError(f"module 'racesim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return import_module("racesim.api").PUBLIC_NAMES
