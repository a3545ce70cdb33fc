"""Several models of the same trials, side by side."""

from collections.abc import Iterable
from functools import partial
from math import isfinite, nan, sqrt
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.contracts import OK, fits_whole_sample
from racesim.diagnostics.sampled_fits import some_models
from racesim.display import Shown
from racesim.errors import InputError, unknown_name
from racesim.estimators.comparison.criteria import Score
from racesim.estimators.comparison.scored import total_score
from racesim.estimators.comparison.scores import MARGINAL, cautions, chosen_criteria, score_fit
from racesim.execution.parallel import parallel_map
from racesim.execution.streams import stream
from racesim.fitted import Fitted

# Fewer fits than this are scored sooner than other processes can load their libraries.
_WORTH_PROCESSES = 60


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Comparison(Shown):
    """From `compare_models`. `people` has a row for each participant, criterion and model, and `total` one
    for each criterion and model, summed over the `n` participants whom every model could score.

    `value` has its Monte Carlo error in `mcse`, and `parameters` is their effective number. `behind` is
    how much worse the model is than the best, and `se` the standard error of that over trials. In `total`,
    `se_people` is the same over people, and `wins` counts those for whom the model is best.
    """

    people: pd.DataFrame
    total: pd.DataFrame

    def bayes_factors(self, model: str, against: str) -> pd.DataFrame:
        """Each participant's natural log Bayes factor in favour of `model`, with its Monte Carlo error."""
        rows = self.people[self.people["criterion"] == MARGINAL]
        if rows.empty:
            raise InputError(f"Bayes factors need {MARGINAL!r} among the criteria, and individual fits.")
        for name in {model, against} - set(rows["model"]):
            raise unknown_name("model", name, rows["model"].unique())
        first, second = (rows[rows["model"] == name].reset_index(drop=True) for name in (model, against))
        return first.iloc[:, : first.columns.get_loc("criterion")].assign(
            log_bayes_factor=first["value"] - second["value"], mcse=np.hypot(first["mcse"], second["mcse"])
        )

    def _parts(self) -> list[str | pd.DataFrame]:
        return ["Comparison: the .total over people", self.total]


def compare_models(
    fits: Any,
    criteria: str | Iterable[str] | None = None,
    *,
    seed: int = 1,
    workers: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Score models that were fitted to the same trials.

    fits: the result of `fit_trials`, or a dict of names and such results or `Fitted`.
    criteria: any of "dic", "waic" and "loo" (deviances: lower is better) and "log_marginal_likelihood".
        By default, all that can be had: "loo" needs ArviZ, and the marginal likelihood individual fits.
    workers: processes; all cores unless given.
    """
    models = some_models(fits)
    chosen = chosen_criteria(criteria, any(fits_whole_sample(model.estimator) for model in models.values()))
    rivals = _by_person(models)
    if workers is None and len(rivals) * len(models) < _WORTH_PROCESSES:
        workers = 1
    work = partial(_score_person, chosen, seed)
    scored = parallel_map(
        work, rivals, description="comparing", unit="person", workers=workers, progress=progress
    )
    people = []
    total = []
    for criterion in chosen:
        each = [
            {name: own.get(criterion, Score(nan, nan)) for name, own in rival.items()} for rival in scored
        ]
        for fits, scores in zip(rivals, each, strict=True):
            for row in _ranked(criterion, scores):
                person = fits[row["model"]]
                score = scores[row["model"]]
                notes = " ".join(cautions({criterion: score})) if person.fit.draws else ""
                people.append({**person.keys, **row} | {"status": person.fit.status, "notes": notes})
        total += _totals(criterion, rivals, each)
    return Comparison(people=pd.DataFrame(people), total=pd.DataFrame(total))


def _by_person(models: dict[str, Fitted]) -> list[dict[str, Fitted]]:
    """Each person's fits by model, once it is certain that the models explain the same observations."""
    named = {name: {person.name: person for person in model.people} for name, model in models.items()}
    first, *others = models
    for name in others:
        for who in sorted(named[first].keys() ^ named[name].keys()):
            raise InputError(f"Participant {who} was fitted by only one of {first} and {name}.")
    rivals = [{name: named[name][who] for name in models} for who in named[first]]
    for fits in rivals:
        seen = {name: _observations(person) for name, person in fits.items() if person.fit.draws}
        for name, own in list(seen.items())[1:]:
            if own != next(iter(seen.values())):
                raise InputError(
                    f"{next(iter(seen))} and {name} cannot be compared, since they explain different "
                    f"observations of participant {fits[name].name}. Their trials, RT cut-offs, late "
                    "responses and numbers of responses must be the same."
                )
    return rivals


def _observations(person: Fitted) -> str:
    return person.estimator.posterior(person.trials).likelihood.trials.checksum


def _score_person(
    criteria: tuple[str, ...], seed: int, fits: dict[str, Fitted]
) -> dict[str, dict[str, Score]]:
    scores: dict[str, dict[str, Score]] = {name: {} for name in fits}
    for name, person in fits.items():
        if person.fit.draws:
            rng = stream(f"scores {seed} {name} {person.name}")
            scores[name] = score_fit(person.estimator.posterior(person.trials), person.fit, criteria, rng)
    return scores


def _is_complete(scores: dict[str, Score]) -> bool:
    return all(isfinite(score.value) for score in scores.values())


def _losses(criterion: str, scores: dict[str, Score]) -> dict[str, float]:
    return {name: -score.value if criterion == MARGINAL else score.value for name, score in scores.items()}


def _ranked(criterion: str, scores: dict[str, Score]) -> list[dict[str, Any]]:
    losses = _losses(criterion, scores)
    is_complete = _is_complete(scores)
    best = min(losses, key=losses.__getitem__)
    rows = []
    for name, score in scores.items():
        own = score.pointwise
        least = scores[best].pointwise
        has_se = is_complete and name != best
        rows.append(
            {
                "criterion": criterion,
                "model": name,
                "value": score.value,
                "mcse": score.mcse,
                "parameters": score.parameters,
                "behind": losses[name] - losses[best] if is_complete else nan,
                "se": _error_of_sum(own - least) if has_se and own is not None and least is not None else nan,
            }
        )
    return rows


def _totals(criterion: str, rivals: list[dict[str, Fitted]], each: list[dict[str, Score]]) -> list[dict]:
    names = list(rivals[0])
    complete = [at for at, scores in enumerate(each) if _is_complete(scores)]
    totals = {name: total_score([each[at][name] for at in complete]) for name in names}
    losses = np.reshape([list(_losses(criterion, each[at]).values()) for at in complete], (-1, len(names)))
    best = int(losses.sum(axis=0).argmin())
    rows = _ranked(criterion, totals)
    for column, (name, row) in enumerate(zip(names, rows, strict=True)):
        row["se_people"] = nan if column == best else _error_of_sum(losses[:, column] - losses[:, best])
        row["wins"] = int(np.count_nonzero(losses.argmin(axis=1) == column))
        row["n"] = len(complete)
        row["left_out"] = len(each) - len(complete)
        row["not_converged"] = sum(rivals[at][name].fit.status != OK for at in complete)
        row["doubtful_trials"] = totals[name].doubtful
    return rows


def _error_of_sum(terms: Any) -> float:
    return sqrt(len(terms) * terms.var(ddof=1)) if len(terms) > 1 else nan
