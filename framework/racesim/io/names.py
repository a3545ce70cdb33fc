"""The names and words that labs usually give to columns and their values."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache, partial

from racesim.errors import InputError, unknown_name


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Regular expressions for names without case and punctuation. The earlier one wins.
_NUMBER = "(number|num|nr|no|n|id|idx|index|code|key|count|counter)?"
_PERSON = "(participant|subjects?|subj|sub|srcsubject|pp|ppt|vp|person|observer|proband)"
USUAL_COLUMNS = {
    "rt": "rt (rt|reactiontime|responsetime|latency|resptime)(ms|msec|s|sec)?",
    "participant": f"participant {_PERSON}{_NUMBER} (worker|prolificp?|participantprivate)id "
    "(participantpublic|part|p|s|user)id id",
    "session": f"(session|sess|ses|visit|day|timepoint|wave){_NUMBER}",
    "block": f"block (current)?block(?!code){_NUMBER} blockcode run",
    "trial": "trial trial(number|num|nr|no|n|inblock)|currenttrial "
    "(global)?trial(num|idx|index|count|counter) [in]trial|trl|durchgang",
    "signal": "signal|sspresented|stopsignal|sstrialtype|ss|(is)?stop(trial)? "
    "(stop)?signal(present|condition)|gostop|stopgo trialtype",
    "ssd": "ssd (stopsignal|ss|stop|signal)delay laddertime|ssd(ms|s|sec)",
    "stimulus": "stimulus stim",
    "response": "response resp|respons|choice|responsetype key(press|pressed)?|resp(onse)?key "
    "(subject)?(response)?button|subjectresponse answer",
    "correct": "correct accuracy|acc|iscorrect|corr?|richtig|korrekt|correct(trial|go) "
    "(subject)?(response|resp|choice|trial|answer)?(correct|correctness|accuracy|acc) "
    "(is|response|resp|choice)?(errors?|err|incorrect|wrong|fehler)",
    "correct_response": "(correct|corr|c|expected)(choiceresponse|response|resp|key|answer|ans)",
    "deadline": "(response)?deadline",
}
VAGUE_DELAYS = _set("soa delay")  # a stop-signal delay only in a file that has stop trials
SWEPT = ("generator.", "design.", "estimators.")  # the columns of a study's conditions
SUMMARIES = _set("mean avg average median sd total max min log z prev previous last next")

MISSING = _set("na n/a #n/a #null! nan -nan null undefined . <na>") | {""}
YES = _set("1 true t yes y")
NO = _set("0 false f no n")
NO_RESPONSE = _set("nr noresponse noresp nonresponse nokey timeout timedout omission tooslow noanswer")
PERHAPS_NO_RESPONSE = _set("none miss missed 0 -1 -99 -999 [] - --")
RIGHT = _set("correct correctresponse hit corr")
ERRORS = _set("incorrect incorrectresponse error errors wrong incorr err fehler")
WRONG = ERRORS | NO_RESPONSE | _set("-1 -999 miss missed none")
OUTCOMES = RIGHT | WRONG | _set("succ success successful unsuccessful acc accuracy inhibited fail failed")
ANSWERS = _set("response resp responded key keys answer button choice rt feedback outcome result")
MISSES = NO_RESPONSE | _set("miss missed response go nogo stop")
NEGATIONS = _set("no non not post after without")

# Values that are left out in any column; and those that may also be a condition or a stimulus.
PRACTICE = _set("practice practise prac pract warmup uebung übung oefen oefening trening pratique practica")
PRACTICE |= _set("práctica pratica entrainement entraînement 練習 练习")
REHEARSALS = _set("training train demo example tutorial")
NOT_TRIALS = PRACTICE | REHEARSALS | _set("instruction instructions instr fixation feedback")
PAUSES = NOT_TRIALS | _set("blank rest break iti isi pause end welcome intro consent ready thanks confidence")
OTHER_KINDS = _set("ignore continue noncritical")  # a signal that asks for no stop
DOUBTFUL = _set("catch filler buffer dummy check calibration familiarization familiarisation")
MAIN = _set("test testing main exp experiment experimental real")
SET_ASIDE = _set("excluded exclude discarded rejected aborted incomplete pilot pilots backup")  # in paths
EXCLUSION_FLAGS = _set("include included exclude excluded censor censored outlier")
# The names of columns that mark the part of the session, a block or the kind of trial; and those of factors.
MARKERS = {
    "part": _set("phase stage part section task loop procedure display screen"),
    "block": _set("block blocktype blockcode blockname session running"),
    "kind": _set("trial trialtype trialcode type kind event"),
}
FACTORS = _set("condition cond run round level day list state")


def plain(name: str) -> str:
    """In lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


@lru_cache(maxsize=4096)
def words(name: str) -> frozenset[str]:
    """The words of a name such as `StopFailureRT`, in lower case. `warm-up` and `no go` are one word each."""
    spaced = " ".join(re.findall(r"SSD|^ssd|[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*|\d+", name)).lower()
    spaced = re.sub(r"(practi[cs]e)", r" \1 ", spaced)  # as in Inquisit's `practiceblock`
    return frozenset(re.sub(r"\b(warm(?= up)|no(?= go\b| resp)|non(?= critical)) ", r"\1", spaced).split())


def says(label: str, these: frozenset[str]) -> bool:
    """Whether a value has one of these words, and does not deny it."""
    return bool(words(label) & these) and not words(label) & NEGATIONS


def says_outcome(label: str) -> bool:
    """Whether a value such as `go_miss` or `no response` says how a trial ended."""
    return plain(label) in NO_RESPONSE or bool(words(label) & (OUTCOMES | _set("slow late")))


def marks(name: str) -> str | None:
    """What a column such as `Phase`, `block_name` or `TrialType` marks, going by its name."""
    own = words(re.sub(r"\[.*", "", name))
    rest = own - _set("id name label code number nr no num rep exp test current").union(*MARKERS.values())
    return None if rest else next((marker for marker, these in MARKERS.items() if own & these), None)


def usual(role: str, columns: Iterable[str]) -> list[str]:
    """The columns that have one of a role's usual names, the likeliest first."""
    return sorted(dict.fromkeys(name for name in columns if _rank(role, name)), key=partial(_rank, role))


@lru_cache(maxsize=65_536)
def _rank(role: str, name: str) -> int:
    patterns = enumerate(USUAL_COLUMNS[role].split(), 1)
    return next((rank for rank, pattern in patterns if re.fullmatch(pattern, plain(name))), 0)


@lru_cache(maxsize=4096)
def names_rt(name: str) -> bool:
    """Whether a column is named like the response times of single trials."""
    parts = words(name)
    spelt_out = re.search("^(go|stop)rt$|(reaction|response)time", plain(name))
    other = parts & (SUMMARIES | _set("deadline limit timeout timestamp")) or name.startswith(SWEPT)
    says_rt = spelt_out or ("rt" in parts and "time" not in parts and parts != {"ss", "rt"})
    return bool(usual("rt", [name]) or (says_rt and not other))


def names_ssd(name: str) -> bool:
    parts = words(name)
    says_ssd = "ssd" in parts or ("delay" in parts and parts & _set("stop signal ss"))
    other = parts & (SUMMARIES | _set("step start initial index idx onset rt acc resp cresp"))
    return bool(usual("ssd", [name]) or (says_ssd and not other and not name.startswith(SWEPT)))


def kind(label: str) -> str:
    """What a value such as `GO`, `failed stop` or `no_signal` says: go, stop, nogo, other or nothing."""
    parts = words(label)
    if parts & OTHER_KINDS or (parts & PAUSES and parts <= PAUSES | {"trial", "screen"}):
        return "other"
    says_stop = bool(parts & _set("stop ss signal")) or plain(label).startswith(("stop", "sstrial"))
    says_go = "go" in parts or plain(label) in _set("ns nosignal nostop nonstop gotrial nstrial")
    if says_stop and parts & NEGATIONS:
        return "go"
    if says_go == says_stop:
        return "nogo" if "nogo" in parts and not says_go else ""
    return "go" if says_go else "stop"


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that equal this one, or else that fit it in any letter case, with * for anything."""
    names = list(names)
    if pattern in names:
        return [pattern]
    escaped = pattern.strip().casefold().replace("[", "[[]").replace("?", "[?]")
    return [name for name in names if fnmatchcase(name.casefold(), escaped)]


def find_column(name: str, columns: Iterable[str], where: str = "the data") -> str:
    """The one column that a user means by this name."""
    columns = list(map(str, columns))
    found = matching(name, columns)
    if len(found) > 1:
        raise InputError(f"{name!r} could be any of the columns {', '.join(found)} in {where}.")
    if not found:
        raise unknown_name("column", name, columns, where)
    return found[0]
