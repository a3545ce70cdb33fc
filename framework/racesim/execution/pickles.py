"""Objects as bytes for other processes, with the user's own code inside."""

import functools
import io
import pickle
import sys
import uuid
from typing import Any

import attrs
import cloudpickle

from racesim.errors import InputError
from racesim.execution.modules import is_users

_CACHED_FUNCTION = type(functools.cache(len))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # `functools.cache` pickles by name, which a worker cannot look up in a script or notebook.
        if isinstance(obj, _CACHED_FUNCTION) and is_users(obj.__module__):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        return super().reducer_override(obj)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


@attrs.frozen(eq=False)
class Portable:
    """An object itself or, for another process, its pickle. A process unpickles it once."""

    content: Any = None
    pickled: bytes | None = None
    identity: str = ""

    def open(self) -> Any:
        return self.content if self.pickled is None else _unpickled(self.pickled, self.identity)


@functools.lru_cache(maxsize=64)
def _unpickled(pickled: bytes, identity: str) -> Any:
    return pickle.loads(pickled)


class Packer:
    """Pickles a user's modules by value, so that workers run the code that is loaded here.

    A worker may lack the files, or find them edited since their import.
    """

    @functools.cached_property
    def _modules(self) -> list[Any]:
        registered = cloudpickle.list_registry_pickle_by_value()
        return [
            module
            for name, module in list(sys.modules.items())
            if getattr(module, "__name__", None) == name and name not in registered and is_users(name)
        ]

    def pack(self, obj: Any, what: str) -> Portable:
        for module in self._modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return _dumps(obj)
        except Exception:
            pass  # a module that holds a lock or a C library can still be imported by name
        finally:
            for module in self._modules:
                cloudpickle.unregister_pickle_by_value(module)
        try:
            return _dumps(obj)
        except Exception as error:
            raise InputError(
                f"{what} cannot be sent to another process ({error}). "
                "Create that object inside the function that uses it, or run with one worker."
            ) from error


def _dumps(obj: Any) -> Portable:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(obj)
    return Portable(pickled=buffer.getvalue(), identity=uuid.uuid4().hex)
