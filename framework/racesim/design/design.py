"""The design of an experiment: what one person is shown."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import attrs
import numpy as np
import pandas as pd

from racesim.arrays import Booleans, Floats, Integers
from racesim.contracts import Controller
from racesim.design.controllers import ReplaySSD, as_controller
from racesim.design.factors import MOST_CELLS, Factor, joint_shares
from racesim.errors import InputError, unknown_name, whole_number
from racesim.parameters import POSITIVE, PROBABILITY, model
from racesim.trials import GO, KIND, STOP, USUAL_KINDS, Schedule, kinds_of

RESERVED = (
    "participant",
    "block",
    "trial",
    "response",
    "correct",
    "rt",
    "ssd",
    "deadline",
    "accumulator",
    "match",
    KIND,
)
MOST_TRIALS = 10_000_000
_LONGEST_DEADLINE = 100.0


def _as_factors(factors: Mapping[str, Any]) -> dict[str, Factor]:
    if not isinstance(factors, Mapping):
        raise InputError(
            f'factors maps names to levels, as in {{"stimulus": ["left", "right"]}}; got {factors!r}.'
        )
    return {name: given if isinstance(given, Factor) else Factor(given) for name, given in factors.items()}


@model
class TrialShare:
    """How often a design has a kind of trial besides go and stop trials, and when that kind's signal comes.

    share: of each block's trials, spread evenly over the cells.
    ssd: as a design's. Without it, the stimulus itself is the signal.
    """

    share: float = attrs.field(kw_only=False)
    ssd: Controller | None = attrs.field(default=None, converter=as_controller)

    def __attrs_post_init__(self) -> None:
        PROBABILITY.check("The share of a kind of trial", self.share)


def _as_shares(kinds: Mapping[str, Any]) -> dict[str, TrialShare]:
    if not isinstance(kinds, Mapping) or kinds.keys() & set(USUAL_KINDS):
        raise InputError(f'kinds names trials besides go and stop, as in {{"ignore": 0.2}}; got {kinds!r}.')
    return {name: own if isinstance(own, TrialShare) else TrialShare(own) for name, own in kinds.items()}


@model
class Design:
    """One person's session.

    trials: the number of trials in all, go and stop. blocks: the number of equal blocks that they form.
    factors: crossed factors, each a list of levels or a `Factor`. Every block holds each cell as nearly
        in its share as whole numbers allow, in random order. The factor `stimulus` names the right response.
    block_order: "random", or "cycle" to go through the levels of factors that vary by block in turn.
    stop_share: the share of each block's trials that have a stop signal, spread evenly over the cells.
    ssd: a `Staircase`, a `FixedSSD`, a `ReplaySSD`, a list of delays, or a function of a `History`.
    deadline: in seconds. A trial without a response by then is an omission.
    covariates: numbers that vary by trial, each a SciPy distribution or a list that is repeated.
    sequence: a table of trials whose blocks, levels and stop trials are used as they stand.
    kinds: further kinds of trial by name, each with its share or a `TrialShare`. The race says what they do,
        and the trials get the column `trial_kind`.

        Design(factors={"stimulus": ["left", "right"]}, trials=960, stop_share=0.25, ssd=Staircase())
    """

    trials: int
    blocks: int = 1
    factors: Mapping[str, Factor] = attrs.field(factory=dict, converter=_as_factors)
    block_order: str = "random"
    stop_share: float = 0.0
    ssd: Controller | None = attrs.field(default=None, converter=as_controller)
    deadline: float | None = None
    covariates: Mapping[str, Any] = attrs.field(factory=dict)
    sequence: pd.DataFrame | None = attrs.field(
        default=None, eq=False, repr=lambda rows: f"<{len(rows)} trials>"
    )
    kinds: Mapping[str, TrialShare] = attrs.field(factory=dict, converter=_as_shares)

    def __attrs_post_init__(self) -> None:
        vars(self)["trials"] = whole_number("Design's trials", self.trials, 1, MOST_TRIALS)
        vars(self)["blocks"] = whole_number("Design's blocks", self.blocks, 1, self.trials)
        if self.deadline is not None:
            POSITIVE.check("Design's deadline", self.deadline)
            if self.deadline >= _LONGEST_DEADLINE:
                raise InputError(
                    f"A deadline of {self.deadline:g} looks like milliseconds. Times are in seconds."
                )
        self._check_factors()
        self._check_stopping()

    def _check_factors(self) -> None:
        names = [*self.factors, *self.covariates]
        for name in names:
            if not isinstance(name, str) or name in RESERVED or names.count(name) > 1:
                raise InputError(f"A factor or covariate cannot be called {name!r}: that name is taken.")
        if (cells := prod(map(len, self.levels.values()))) > MOST_CELLS:
            raise InputError(f"The factors cross into {cells:,} cells. The limit is {MOST_CELLS:,}.")
        if self.block_order not in ("random", "cycle"):
            raise unknown_name("block_order", self.block_order, ("random", "cycle"))
        kinds = np.count_nonzero(self._shares.sum(axis=1))
        if self.blocks < kinds:
            raise InputError(
                f"The factors that vary by block need {kinds} blocks or more; blocks is {self.blocks}."
            )

    def _check_stopping(self) -> None:
        PROBABILITY.check("Design's stop_share", self.stop_share)
        if self.stop_share > 0 and self.ssd is None:
            raise InputError("A design with stop trials needs ssd=, such as Staircase(start=0.2, step=0.05).")
        if (total := sum(self._shares_of_kinds)) > 1 + 1e-9:
            raise InputError(f"stop_share and the shares of the other kinds of trial add up to {total:g}.")
        for controller in self.controllers.values():
            controller.check(list(self.factors))
        if self.sequence is not None:
            stops = np.count_nonzero(self._fixed_schedule.is_stop)
            if (self.trials, round(self.stop_share * self.trials)) != (len(self.sequence), stops):
                raise InputError("A design with a fixed sequence cannot change its trials or its stop_share.")

    @classmethod
    def from_trials(
        cls, trials: pd.DataFrame, factors: Sequence[str] = (), *, ssd: Any = None, exact: bool = False
    ) -> "Design":
        """The design behind one person's trials, with `stimulus` and the columns named in `factors`.

        Delays are replayed unless `ssd` gives a controller. With `exact`, so is the whole sequence of
        trials. Otherwise each factor keeps its observed shares, and the design's size can be changed.
        """
        found = {}
        for name in dict.fromkeys([*factors, *(["stimulus"] if "stimulus" in trials else [])]):
            if name not in trials:
                raise unknown_name("column", name, trials.columns)
            codes, levels = pd.factorize(trials[name], sort=True)
            if (codes < 0).any():
                raise InputError(f"Column {name!r} is empty in row {np.argmin(codes) + 1}.")
            found[name] = Factor(list(levels), shares=(np.bincount(codes) / len(codes)).tolist())
        kind, kinds = kinds_of(trials)
        every = trials["ssd"].to_numpy() if "ssd" in trials else np.full(len(trials), np.nan)
        delays = every[kind == STOP]
        others = {name: every[kind == code] for code, name in enumerate(kinds) if code > STOP}
        has_deadline = "deadline" in trials and np.isfinite(trials["deadline"].max())
        return cls(
            trials=len(trials),
            blocks=max(1, trials["block"].nunique()) if "block" in trials else 1,
            factors=found,
            stop_share=len(delays) / len(trials),
            ssd=ReplaySSD(delays) if ssd is None and len(delays) else ssd,
            deadline=float(trials["deadline"].max()) if has_deadline else None,
            sequence=trials.filter(["block", "ssd", KIND, *found]).reset_index(drop=True) if exact else None,
            kinds={
                name: TrialShare(len(own) / len(trials), ssd=None if np.isnan(own).all() else ReplaySSD(own))
                for name, own in others.items()
            },
        )

    @cached_property
    def levels(self) -> dict[str, Sequence[Any]]:
        """Each factor's levels."""
        return {name: factor.levels for name, factor in self.factors.items()}

    @cached_property
    def kind_names(self) -> tuple[str, ...]:
        return (*USUAL_KINDS, *self.kinds)

    @cached_property
    def controllers(self) -> dict[int, Controller]:
        given = [None, self.ssd, *(own.ssd for own in self.kinds.values())]
        return {kind: controller for kind, controller in enumerate(given) if controller is not None}

    @property
    def _shares_of_kinds(self) -> list[float]:
        """From the stop trials on."""
        return [self.stop_share, *(own.share for own in self.kinds.values())]

    def cells(self, factors: Sequence[str]) -> tuple[list[dict[str, Any]], Integers]:
        """The cells of some factors that can occur, and where among them each of `Schedule.cells` is."""
        if tuple(factors) not in self._known_cells:
            self._known_cells[tuple(factors)] = self._cells(factors)
        return self._known_cells[tuple(factors)]

    @cached_property
    def _known_cells(self) -> dict[tuple[str, ...], Any]:
        return {}

    def _cells(self, factors: Sequence[str]) -> tuple[list[dict[str, Any]], Integers]:
        occurs = np.zeros(prod(len(self.levels[name]) for name in factors), dtype=bool)
        if self.sequence is not None:
            occurs[self._fixed_schedule.cells(factors)] = True
        else:
            possible = self._possible
            occurs[self._schedule_of(possible, possible, 0 * possible, {}).cells(factors)] = True
        every = product(*(self.levels[name] for name in factors))
        cells = [
            dict(zip(factors, levels, strict=True))
            for levels, kept in zip(every, occurs, strict=True)
            if kept
        ]
        return cells, np.cumsum(occurs) - 1

    def schedule(self, rng: np.random.Generator) -> Schedule:
        """Draw the order of one session's trials."""
        covariates = {name: _covariate(source, self.trials, rng) for name, source in self.covariates.items()}
        if self.sequence is not None:
            return attrs.evolve(self._fixed_schedule, covariates=covariates)
        block, place, size, counts = self._blocks
        offsets = rng.random((2, self.blocks)).take(block, axis=1)
        # Systematic sampling: evenly spaced points, from a random offset, fall into the cells' shares.
        position = self._block_kinds(rng).take(block) + (place + offsets[0]) / size
        cells = self._possible.take(self._edges.searchsorted(position, side="right"))
        kind = _evenly(place, size, counts[0], offsets[1]).astype(np.intp)
        for code, count in enumerate(counts[1:], start=STOP + 1):
            left = np.flatnonzero(kind == GO)
            own = block[left]
            places = np.arange(len(left)) - np.searchsorted(own, own)
            chosen = _evenly(places, np.bincount(own)[own], count[left], rng.random(self.blocks)[own])
            kind[left[chosen]] = code
        order = (block + rng.random(self.trials)).argsort()
        return self._schedule_of(block + 1, cells.take(order), kind.take(order), covariates)

    def _schedule_of(self, block: Any, cells: Any, kind: Any, covariates: Mapping[str, Any]) -> Schedule:
        codes = {name: self._codes[name].take(cells) for name in self.factors}
        return Schedule(
            block=block,
            levels=self.levels,
            codes=codes,
            covariates=covariates,
            kind=kind,
            kinds=self.kind_names,
        )

    def _block_kinds(self, rng: np.random.Generator) -> Integers:
        """Which combination of the block factors' levels each block has, among those that occur."""
        if not len(edges := self._block_edges):
            return np.zeros(self.blocks, dtype=np.intp)
        cycling = self.block_order == "cycle"
        kinds = np.searchsorted(
            edges, np.arange(self.blocks) + (0.5 if cycling else rng.random()), side="right"
        )
        if not cycling:
            return rng.permutation(kinds)
        turn = np.arange(self.blocks) - np.searchsorted(kinds, kinds)
        return kinds[np.argsort(turn, kind="stable")]

    @cached_property
    def _block_edges(self) -> Floats:
        shares = self._shares.sum(axis=1)
        return np.cumsum(shares[shares > 0])[:-1] * self.blocks

    @cached_property
    def _ordered(self) -> dict[str, Factor]:
        return dict(sorted(self.factors.items(), key=lambda item: item[1].per != "block"))

    @cached_property
    def _shares(self) -> Floats:
        """Each cell's share: a row for each kind of block."""
        kinds = prod(len(factor.levels) for factor in self.factors.values() if factor.per == "block")
        return joint_shares(self._ordered).reshape(kinds, -1)

    @cached_property
    def _codes(self) -> dict[str, Integers]:
        grid = np.indices([len(factor.levels) for factor in self._ordered.values()])
        return {name: codes.ravel() for name, codes in zip(self._ordered, grid, strict=True)}

    @cached_property
    def _possible(self) -> Integers:
        return np.flatnonzero(self._shares)

    @cached_property
    def _edges(self) -> Floats:
        """Where one possible cell ends and the next begins, each kind of block taking up a length of 1."""
        rows = [row[row > 0] for row in self._shares if row.any()]
        return np.concatenate([kind + np.cumsum(row) / np.cumsum(row)[-1] for kind, row in enumerate(rows)])[
            :-1
        ]

    @cached_property
    def _blocks(self) -> tuple[Any, ...]:
        """Each trial's block and place in it, and that block's number of trials, and of each kind."""
        starts = np.arange(self.blocks + 1) * self.trials // self.blocks
        shares = np.array(self._shares_of_kinds)[:, None]
        counts = np.diff(np.floor(starts * shares + 0.5).astype(np.intp))
        block = np.repeat(np.arange(self.blocks), np.diff(starts))
        return block, np.arange(self.trials) - starts[block], np.diff(starts)[block], counts[:, block]

    @cached_property
    def _fixed_schedule(self) -> Schedule:
        rows: Any = self.sequence
        codes = {name: pd.Index(levels).get_indexer(rows[name]) for name, levels in self.levels.items()}
        for name, found in codes.items():
            if (found < 0).any():
                stray = rows[name].iloc[np.argmin(found)]
                raise unknown_name("level", stray, self.levels[name], f"column {name!r} of the sequence")
        kind, kinds = kinds_of(rows)
        for name in set(kinds) - set(self.kind_names):
            raise unknown_name("kind of trial", name, self.kind_names, "the sequence")
        return Schedule(
            block=pd.factorize(rows["block"])[0] + 1
            if "block" in rows
            else np.ones(len(rows), dtype=np.intp),
            levels=self.levels,
            codes=codes,
            covariates={},
            kind=np.array([self.kind_names.index(name) for name in kinds])[kind],
            kinds=self.kind_names,
        )


def _evenly(place: Integers, size: Integers, count: Integers, offset: Floats) -> Booleans:
    """Marks `count` of each block's `size` places, evenly spaced from an offset between 0 and 1."""
    return (place * count + (offset * size).astype(np.intp)) % size < count


def _covariate(source: Any, trials: int, rng: np.random.Generator) -> Floats:
    values = (
        source.rvs(size=trials, random_state=rng) if hasattr(source, "rvs") else np.resize(source, trials)
    )
    return np.asarray(values, dtype=float)
