"""Objects as bytes for other processes, with the user's own code inside."""

import functools
import io
import pickle
import sys
import uuid
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import attrs
import cloudpickle

from racesim.errors import InputError
from racesim.execution.fingerprints import Fingerprint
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


class _Variable(NamedTuple):
    """A variable of a module that a worker imports for itself, as the calling process has it."""

    module: str
    name: str
    digest: str
    pickled: bytes | None

    def restore(self) -> bool:
        """Whether it had to be set, since the study changed it or its file was edited after the import."""
        try:
            module = import_module(self.module)
        except ImportError:
            return False  # whatever needs it reports that
        if hasattr(module, self.name) and _digest(getattr(module, self.name)) == self.digest:
            return False
        if self.pickled is None:
            raise InputError(
                f"{self.module}.{self.name} is not what importing {self.module} gives, and cannot be sent to "
                "another process. Restart Python if you edited that file, or run with one worker."
            )
        setattr(module, self.name, pickle.loads(self.pickled))
        return True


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
    variables, content = pickle.loads(pickled)
    restored = [variable.restore() for variable in variables]
    obj, read_by_text = pickle.loads(content)
    for function, name, value in read_by_text:
        function.__globals__[name] = value
    if variables:
        Fingerprint(obj, versions=False).forget_results(compiled=any(restored))
    return obj


class Packer:
    """Pickles a user's modules by value, so that workers run the code that is loaded here.

    A worker may lack the files, or find them edited since their import. Where it must import one all the
    same, the module's variables are set to what they are here.
    """

    def __init__(self) -> None:
        self._modules: dict[str, ModuleType] = {}
        self._loaded = 0

    def pack(self, obj: Any, what: str) -> Portable:
        found = Fingerprint(obj, versions=False)
        if self._loaded != len(sys.modules):
            self._loaded, self._modules = len(sys.modules), _users_modules()
        whole = (obj, found.read_by_text)
        content, imported = self._by_value(whole), found.imported_late
        if content is None:  # a module that holds a lock or a C library can still be imported by name
            imported = self._modules.keys() - {"__main__"}
            try:
                content = _dumps(whole)
            except Exception as error:
                raise InputError(
                    f"{what} cannot be sent to another process ({error}). "
                    "Create that object inside the function that uses it, or run with one worker."
                ) from error
        variables = [
            _Variable(module, name, _digest(value), self._by_value(value))
            for (module, name), value in found.variables.items()
            if module in imported and not isinstance(value, ModuleType)
        ]
        return Portable(pickled=pickle.dumps((variables, content)), identity=uuid.uuid4().hex)

    def _by_value(self, obj: Any) -> bytes | None:
        for module in self._modules.values():
            cloudpickle.register_pickle_by_value(module)
        try:
            return _dumps(obj)
        except Exception:
            return None
        finally:
            for module in self._modules.values():
                cloudpickle.unregister_pickle_by_value(module)


def _users_modules() -> dict[str, ModuleType]:
    registered = cloudpickle.list_registry_pickle_by_value()
    return {
        name: module
        for name, module in list(sys.modules.items())
        if getattr(module, "__name__", None) == name and name not in registered and is_users(name)
    }


def _digest(value: Any) -> str:
    return Fingerprint(value, versions=False).digest


def _dumps(obj: Any) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(obj)
    return buffer.getvalue()
