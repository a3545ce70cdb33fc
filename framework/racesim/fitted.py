"""An estimator's fit of some trials: what diagnostics and reports start from."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs
import pandas as pd

from racesim.contracts import Fit, SampleFit
from racesim.errors import InputError
from racesim.io.groups import Groups
from racesim.parameters.values import label


@attrs.frozen(eq=False, repr=False)
class Fitted:
    """An estimator, trials, and its fit of them: `Fitted(estimator, trials, estimator.fit(trials))`.

    Where the columns in `split` were fitted apart, `fit` maps each tuple of their levels to a `SampleFit`.
    One person's `keys` are their `participant`, and their levels of those columns.
    """

    estimator: Any
    trials: pd.DataFrame
    fit: Any
    split: Sequence[str] = attrs.field(default=(), kw_only=True)
    keys: Mapping[str, Hashable] = attrs.field(factory=dict, kw_only=True)

    @property
    def name(self) -> str:
        return ", ".join(map(label, self.keys.values()))

    @property
    def samples(self) -> Mapping[tuple, SampleFit]:
        if isinstance(self.fit, SampleFit):
            return {(): self.fit}
        return {} if isinstance(self.fit, Fit) else self.fit

    @cached_property
    def people(self) -> list["Fitted"]:
        """A `Fitted` for each participant, and each level of a split, with their own trials and `Fit`."""
        if not isinstance(self.fit, Fit | SampleFit | Mapping):
            raise InputError(f"Fitted takes an estimator, trials and its fit; got {type(self.fit).__name__}.")
        groups = Groups(self.trials, self.split)
        if not self.samples and len(groups) > 1:
            raise InputError(f"The fit is of one person, and the trials are of {len(groups)}.")
        people = []
        for number, keys in enumerate(groups.keys.to_dict("records")):
            participant, *levels = keys.values()
            fits = self.samples[tuple(levels)].people if self.samples else {participant: self.fit}
            fit = fits.get(participant, Fit(status="not fitted"))
            people.append(Fitted(self.estimator, groups.trials_of(number), fit, keys=keys))
        return people
