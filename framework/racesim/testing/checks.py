"""Running a list of contract checks, and saying what they found."""

import random
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from racesim.execution.streams import global_state_kept


class Fault(Exception):
    """What a check raises: what is wrong, and what to mend."""


class Check(NamedTuple):
    """One check's outcome. `problem` is empty if it passed, and otherwise says what to mend."""

    name: str
    problem: str = ""

    @property
    def passed(self) -> bool:
        return not self.problem

    def __str__(self) -> str:
        return f"ok    {self.name}" if self.passed else f"FAIL  {self.name}: {self.problem}"


class Checks(list[Check]):
    """The outcomes of all the checks, which print a line each."""

    def __repr__(self) -> str:
        failed = sum(not check.passed for check in self)
        total = f"{failed} of {len(self)} checks failed." if failed else f"All {len(self)} checks passed."
        return "\n".join([*map(str, self), total])


class ContractError(AssertionError):
    """A runner or an estimator breaks its contract. `checks` has every check's outcome."""

    def __init__(self, checks: Checks) -> None:
        super().__init__(checks)
        self.checks = checks

    def __str__(self) -> str:
        return "\n".join(str(check) for check in self.checks if not check.passed)


def run_checks(checks: Mapping[str, Callable[[], None]]) -> Checks:
    """The outcomes, or a `ContractError`. If the first check fails, the rest are not run."""
    outcomes = Checks()
    for name, check in checks.items():
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), global_state_kept():
                check()
        except Fault as fault:
            outcomes.append(Check(name, str(fault)))
        except Exception as error:
            outcomes.append(Check(name, f"It raised {type(error).__name__}: {error}"))
        else:
            outcomes.append(Check(name))
        if not outcomes[0].passed:
            break
    if not all(outcome.passed for outcome in outcomes):
        raise ContractError(outcomes)
    return outcomes


def require_global_streams_untouched(action: Callable[[], Any]) -> None:
    def states() -> tuple[str, Any]:
        return str([np.ravel(part).tolist() for part in np.random.get_state()]), random.getstate()  # noqa: NPY002

    # Moved on first, in case an earlier call left them just where this one will.
    np.random.random(), random.random()  # noqa: NPY002
    before = states()
    action()
    for name, old, new in zip(("np.random", "random"), before, states(), strict=True):
        if old != new:
            raise Fault(
                f"It uses or seeds the global state of `{name}`. Draw from the `rng` that it is given, and "
                "pass `random_state=rng` to SciPy and pandas."
            )
