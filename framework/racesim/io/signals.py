"""Which trials are stop trials. Every value of the column that says so must be explained."""

import numpy as np

from racesim.io import cells, names
from racesim.io.delays import NO_DELAY_CODES, delay_columns
from racesim.io.layout import Question
from racesim.io.names import plain, words
from racesim.io.sheet import EVIDENCE, Sheet

Kinds = dict[str, str]  # for each label: "go", "stop", "other", or "" if it is unexplained
STOP_WORDS = {"stop", "signal", "ss"}


def find_signal_column(sheet: Sheet) -> None:
    """Mark the stop trials if a column tells them, and leave out the rows that are neither go nor stop."""
    stated, question = sheet.stated_columns("signal"), None
    for name in _likely_columns(sheet) if stated is None else stated:
        kinds = _kinds(sheet, name, certain=bool(stated) or name in sheet.program.columns.get("signal", ()))
        if kinds and all(kinds.values()) and _mark(sheet, name, kinds):
            return
        if stated or {"go", "stop", ""} <= set(kinds.values()):
            question = question or _codes_question(sheet, name, kinds)
    for code in sorted(sheet.stated.codes.keys() & {"stop", "go"}):
        raise question or sheet.ask(f"which column has the {code} code? Give `--column signal=NAME`.")
    if question:
        raise question


def _likely_columns(sheet: Sheet) -> list[str]:
    """A column with an unusual name that stays for many rows may be a type of block, and must say "stop"."""
    others = [own for own in sheet.unused() if not (words(own) & names.OUTCOMES or names.names_ssd(own))]
    others.sort(key=lambda name: (not words(name) & STOP_WORDS, not words(name) & {"condition", "type"}))
    few = [name for name in others if sheet.levels(name, 20 if sheet.is_text(name) else 4)]
    others = [name for name in few if not sheet.in_runs(name) and plain(name) not in ("response", "stimulus")]
    others += [name for name in few if "stop" in map(names.kind, sheet.levels(name)) and sheet.in_runs(name)]
    named = dict.fromkeys(sheet.candidates("signal") + others)
    return [name for name in named if not words(name) & {"block", "prev", "previous", "last", "next"}]


def _kinds(sheet: Sheet, name: str, certain: bool) -> Kinds:
    """What a column's labels mean, as far as can be told. It is `certain` if it is known to be the one."""
    kinds = {label: names.kind(label) for label in sheet.levels(name, 1000 if certain else 20)}
    nogo = "other" if "stop" in kinds.values() else "stop"
    kinds = {label: nogo if kind == "nogo" else kind for label, kind in kinds.items()}
    coded = {label: code for code in ("go", "stop") for label in cells.those(kinds, sheet.codes(code))}
    if stated := sheet.stated.codes.keys() & {"stop", "go"}:
        if not coded or not (certain or names.usual("signal", [name]) or None in map(cells.number, coded)):
            return {}
        if len(stated) == 2:
            return dict.fromkeys(kinds, "other") | coded
        rest = [label for label in kinds if label not in coded and kinds[label] != "other"]
        if len(rest) == 1 and kinds[rest[0]] not in stated:
            coded[rest[0]] = "go" if "stop" in stated else "stop"
        return {label: "" if kind in stated else kind for label, kind in kinds.items()} | coded
    if (certain and (coded or any(kinds.values()))) or {"go", "stop"} <= set(kinds.values()):
        return kinds | coded if certain else kinds
    if len(kinds) == 2 and (delayed := _label_with_the_delays(sheet, name)):
        return {label: "stop" if label == delayed else "go" for label in kinds}
    if kinds and {*map(str.casefold, kinds)} <= names.YES | names.NO and _flags_stops(sheet, name, certain):
        return {label: "stop" if label.casefold() in names.YES else "go" for label in kinds}
    return {}


def _label_with_the_delays(sheet: Sheet, name: str) -> str | None:
    """Of two labels, the only one with delays other than 0, or the only one that moves the staircase."""
    for delay in filter(sheet.holds_numbers, delay_columns(sheet, vague=True)):
        values = sheet.times(delay, "no_ssd")[:EVIDENCE]
        real = np.isfinite(values) & ~np.isin(values, (0, *NO_DELAY_CODES))
        moves = np.abs(np.diff(values)) > 1e-6
        for label in sheet.levels(name) if cells.share(np.isfinite(values)) >= 0.9 else ():
            own = sheet.rows(name, [label])[:EVIDENCE]
            if names.names_ssd(delay) and cells.share(own, real) == 1 and cells.share(real, own) > 0.5:
                return label
            for mover in (own[:-1], own[1:]) if moves.sum() >= 10 and cells.share(own) < 0.55 else ():
                if cells.share(mover, moves) > 0.9 and cells.share(moves, mover) > 0.6:
                    return label
    return None


def _flags_stops(sheet: Sheet, name: str, certain: bool) -> bool:
    """Whether a column's yes and no mean stop and go: not the reverse, and not that stopping succeeded."""
    vague = plain(name) == "trialtype"
    usual = certain or (bool(names.usual("signal", [name])) and not vague)
    stop, timed = sheet.rows(name, names.YES), sheet.timed()
    if not stop.any() or not delay_columns(sheet, vague=True):
        return certain or (usual and 0 < cells.share(stop) < 1)
    if not certain and np.count_nonzero(stop) >= 20 and not (stop & timed).any():
        return False
    withheld = cells.share(~timed, stop) - cells.share(~timed, ~stop)
    if usual or (vague and timed.all()):
        return withheld > 0.1 or (withheld > -0.1 and cells.share(stop) < 0.55)
    return withheld > 0.1 and bool(vague or words(name) & STOP_WORDS)


def _mark(sheet: Sheet, name: str, kinds: Kinds) -> bool:
    """False if the column says "stop" of whole blocks, whose go trials show by having no delay."""
    stop = cells.where(sheet.labels(name), lambda label: kinds.get(label) == "stop")
    columns = delay_columns(sheet, vague=False)
    delayed = [~sheet.rows(own, ["", "0"]) if sheet.in_runs(name) else sheet.filled(own) for own in columns]
    if delayed and not sheet.roles["signal"] and 0 < cells.share(np.any(delayed, axis=0), stop) < 0.55:
        return False
    sheet.roles["signal"], sheet.stop = [name], stop
    unmarked = ~sheet.filled(name) & (set(kinds.values()) != {"stop"})  # unless only stop trials are marked
    if unmarked.any() and not sheet.program.logs and (timed := unmarked & sheet.timed()).any():
        question = sheet.ask(f"{name!r} is empty on {timed.sum():,} rows with a response time.", timed)
        raise question.offer("If such rows are no trials", drop={name: ""})
    other = cells.where(sheet.labels(name), lambda label: kinds.get(label) == "other")
    sheet.leave_out(unmarked | other, "that are neither go nor stop trials", name)
    return True


def _codes_question(sheet: Sheet, name: str, kinds: Kinds) -> Question:
    tally, timed = sheet.tally(name), sheet.tally(name, sheet.timed())
    stop, go, unknown = ([label for label in kinds if kinds[label] == kind] for kind in ("stop", "go", ""))
    stop = stop or [min(tally, key=lambda label: timed.get(label, 0) / tally[label])]
    question = sheet.ask(f"which values of {name!r} are stop trials? It has {cells.listed(tally)}.")
    cases = {f"If {cells.listed(unknown)} are neither": (stop, go)} if go and unknown else {}
    cases[f"If all but {cells.listed(stop)} are go trials"] = stop, [own for own in tally if own not in stop]
    for case, (stops, goes) in cases.items():
        question.offer(case, columns={"signal": name}, codes={"stop": stops, "go": goes})
    return question


def find_stop_trials_by_delay(sheet: Sheet) -> None:
    """In a file without a signal column, the stop trials are those that have a delay."""
    if not (columns := delay_columns(sheet, vague=False)):
        for name in possible_delays(sheet) if "ssd" not in sheet.stated.columns else ():
            question = sheet.ask(f"responses are missing where {name!r} is set. Is it a stop-signal delay?")
            raise question.offer("If it is", columns={"ssd": name}).offer("If not", columns={"ssd": ""})
        return
    name, values = columns[0], sheet.times(columns[0], "no_ssd")
    sheet.stop = stop = ~np.isnan(values)
    for other in filter(sheet.holds_numbers, columns[1:]):
        filled = ~np.isnan(sheet.times(other, "no_ssd"))
        stop |= filled if "ssd" in sheet.stated.columns or not (filled & stop).any() else False
    if cells.share(stop) <= 0.55:
        return
    # Zero is no delay if every real delay is more than a step away from it.
    grid = np.unique(np.round(cells.sample(values, stop & (values != 0)), 6))
    apart = len(grid) > 1 and grid[0] > 1.5 * np.median(np.diff(grid)) > 0.005 * np.median(grid)
    for code in (*NO_DELAY_CODES, 0) if apart else NO_DELAY_CODES:
        if cells.share(values == code) > 0.3:
            sheet.notes.append(f"Go trials are those whose {name!r} is {code:g}.")
            sheet.stop = stop & (values != code)
            return
    as_we_write_it = name == "ssd" and "participant" in sheet.frame and cells.share(values == 0) < 0.3
    if "all-stops" in sheet.stated.accept or (as_we_write_it and cells.share(stop) < 0.95):
        return
    timed, finding = sheet.timed(), f"{name!r} is filled on {cells.share(stop):.0%} of the rows"
    question = sheet.ask(f"{finding}, so it does not tell stop trials from go trials.")
    for other in [other for other in sheet.unused() if other not in columns]:
        for label in sheet.levels(other, 5) if not words(other) & (names.OUTCOMES | {"response"}) else ():
            if 0 < cells.share(timed, rows := sheet.rows(other, [label])) < cells.share(timed, ~rows) - 0.2:
                question.offer(f"If {other!r} marks them", columns={"signal": other}, codes={"stop": label})
    if (values == 0).any():
        question.offer("If 0 marks the go trials (0 may be a real delay)", codes={"no_ssd": "0"})
    question.likely = bool(question.answers)
    raise question.offer("If all of these rows are stop trials", accept="all-stops")


def possible_delays(sheet: Sheet) -> list[str]:
    """The columns that have a time on a minority of trials, on which alone responses are often withheld."""
    variety, missed = {}, ~sheet.timed()[:EVIDENCE]
    for name in filter(sheet.holds_numbers, sheet.unused() if missed.sum() >= 3 else ()):
        rows = (values := sheet.numbers(name)[:EVIDENCE]) > 0
        if cells.share(rows) < 0.55 and 1 > cells.share(missed, rows) > 0.2 + 2 * cells.share(missed, ~rows):
            variety[name] = len(np.unique(values[rows]))
    return sorted((name for name in variety if variety[name] > 1), key=variety.__getitem__, reverse=True)


def leave_out_other_signals(sheet: Sheet) -> None:
    """In selective stopping, only some signals ask for a stop."""
    for name in sheet.unsettled(sheet.roles["signal"] + sheet.unused()):
        named = (
            names.marks(name)
            or words(name) & {"condition", "cond", "signal"}
            or name in sheet.roles["signal"]
        )
        if sheet.levels(name, 20 if named else 4) and (named or _varies_with_signals(sheet, name)):
            rows = cells.where(sheet.labels(name), lambda label: words(label) & names.OTHER_KINDS)
            if rows.any() and cells.share(rows, sheet.stop) < 1:
                sheet.leave_out(
                    rows if named else rows & sheet.stop, "whose signal would ask for no stop", name
                )
            if len(tally := sheet.tally(name, sheet.stop)) < 2:
                continue
            failed = sheet.tally(name, sheet.stop & sheet.timed())
            rates = {label: failed.get(label, 0) / count for label, count in tally.items() if count >= 10}
            ignored = {label: tally[label] for label, rate in rates.items() if rate > 0.9}
            ignored = {label: count for label, count in ignored.items() if not names.says_outcome(label)}
            if ignored and 0 < sum(0.15 < rate < 0.7 for rate in rates.values()) == len(rates) - len(ignored):
                question = sheet.ask(f"hardly anybody stops where {name!r} is {cells.listed(ignored)}.")
                question.offer("If those signals asked for no stop", drop={name: ignored})
                raise question.offer("If they did", keep={name: sheet.tally(name)})


def _varies_with_signals(sheet: Sheet, name: str) -> bool:
    """Whether a column may describe each signal: not its delay, its outcome, or the person or block."""
    other = names.OUTCOMES | names.ANSWERS | names.VAGUE_DELAYS | {"ssd", "staircase", "ladder"}
    return not words(name) & other and not names.names_rt(name) and not sheet.in_runs(name)
