"""The names and words that labs usually give to columns and their values."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from racesim.errors import InputError, unknown_name

# Compared without case and punctuation. The earlier name wins.
USUAL_COLUMNS = {
    role: names.split()
    for role, names in {
        "participant": "participant participantid subject subjectid subjects subj subjid subjidx sub subid "
        "participantnumber participantnr participantno participantcode subjectnumber subjectnr subjectno "
        "subjectnum subjnum subjnr subno subnum subjectkey srcsubjectid workerid prolificpid prolificid "
        "participantprivateid participantpublicid pp ppn ppid ppt pid sid vp vpn person personid observer "
        "userid id",
        "block": "block blocknumber blocknum blocknr blockno blockn blockid blockidx blockindex "
        "currentblock run",
        "trial": "trial trialnumber trialnum trialnr trialno trialn trialinblock currenttrial",
        "signal": "signal sspresented stopsignal sstrialtype ss stop isstop stoptrial isstoptrial "
        "signalpresent stopsignalpresent stopsignalcondition gostop stopgo trialtype",
        "ssd": "ssd stopsignaldelay ssdelay stopdelay signaldelay laddertime ssdms ssds ssdsec",
        "rt": "rt reactiontime responsetime latency resptime rtms rts rtsec reactiontimems responsetimems",
        "stimulus": "stimulus stim",
        "response": "response resp choice responsetype keypress key keypressed responsekey button "
        "responsebutton subjectresponsebutton subjectresponse answer",
        "correct": "correct accuracy acc iscorrect corr correcttrial responsecorrect correctgo "
        "subjectresponsecorrectness",
        "correct_response": "correctresponse correctchoiceresponse correctkey correctanswer corrans corrresp "
        "correctresp cresp expectedresponse",
        "deadline": "deadline responsedeadline",
    }.items()
}
# Names that mean a stop-signal delay only in a file that has stop trials.
VAGUE_DELAYS = {"soa", "delay"}

SWEPT = ("generator.", "design.", "estimators.")  # the columns of a study's conditions

MISSING = {"", "na", "n/a", "#n/a", "nan", "-nan", "null", "undefined", ".", "<na>"}
YES = {"1", "true", "t", "yes", "y"}
NO = {"0", "false", "f", "no", "n"}
NO_RESPONSE = {"nr", "noresponse", "noresp", "nonresponse", "timeout", "omission", "tooslow", "noanswer"}
PERHAPS_NO_RESPONSE = {"none", "miss", "missed", "0", "-1", "-99", "-999", "[]", "-"}
RIGHT = YES | {"correct", "correctresponse", "hit", "corr"}
WRONG = NO | NO_RESPONSE | {"-1", "incorrect", "incorrectresponse", "error", "wrong", "miss", "incorr", "err"}
PRACTICE = {"practice", "practise", "prac", "pract", "warmup"}
# These may also be a condition or a stimulus, so they count only in a column that names a phase.
PERHAPS_PRACTICE = {
    "training",
    "train",
    "demo",
    "instruction",
    "instructions",
    "instr",
    "fixation",
    "feedback",
}
PHASES = {"phase", "stage", "part", "block", "procedure", "running", "task", "trial", "event", "blockcode"}
NOT_TRIALS = (
    PRACTICE | PERHAPS_PRACTICE | {"blank", "rest", "break", "iti", "isi", "pause", "baseline", "end"}
)
OUTCOMES = {"succ", "success", "acc", "accuracy", "correct", "corr", "inhibited", "fail", "failed"}
OTHER_SCREENS = NOT_TRIALS | {"welcome", "intro", "consent", "ready", "start", "thanks", "confidence"}
NEGATIONS = {"no", "non", "not", "post", "after", "without"}


def plain(name: str) -> str:
    """In lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


@lru_cache(maxsize=4096)
def words(name: str) -> frozenset[str]:
    """The words of a name such as `StopFailureRT` or `key_resp.rt`, in lower case."""
    return frozenset(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name))


def names_rt(name: str) -> bool:
    """Whether a column is named like the response times of single trials."""
    derived = {"mean", "avg", "average", "median", "sd", "max", "min", "log", "z", "prev", "previous", "last"}
    parts = frozenset() if name.startswith(SWEPT) else words(name)
    says_rt = "rt" in parts or plain(name) in ("gort", "stoprt", "stopfailurert", "rtexp")
    spelt_out = any(usual in plain(name) for usual in ("reactiontime", "responsetime"))
    return plain(name) in USUAL_COLUMNS["rt"] or (
        ((says_rt and "time" not in parts) or spelt_out)
        and not parts & (derived | {"ss", "deadline", "limit"})
    )


def names_ssd(name: str) -> bool:
    parts = frozenset() if name.startswith(SWEPT) else words(name)
    says_ssd = "ssd" in parts or ("delay" in parts and bool(parts & {"stop", "signal", "ss"}))
    other = {
        "mean",
        "avg",
        "average",
        "step",
        "max",
        "min",
        "start",
        "initial",
        "index",
        "idx",
        "onset",
        "rt",
    }
    return plain(name) in USUAL_COLUMNS["ssd"] or (says_ssd and not parts & other)


def trial_kind(label: str) -> str | None:
    """ "go" or "stop" for a value such as `GO`, `failed stop` or `no_signal`."""
    parts, joined = words(label), plain(label)
    says_stop = bool(parts & {"stop", "ss", "signal"}) or joined.startswith(("stop", "sstrial"))
    if parts & NEGATIONS:
        return "go" if says_stop else None
    says_go = "go" in parts or joined in ("ns", "nosignal", "nostop", "nonstop", "gotrial", "nstrial")
    return None if says_go == says_stop else "go" if says_go else "stop"


def matching(pattern: str, columns: Iterable[str]) -> list[str]:
    """The columns with this name, or failing that, with this name in another letter case."""
    columns = list(columns)
    if pattern in columns:
        return [pattern]
    escaped = pattern.strip().casefold().replace("[", "[[]").replace("?", "[?]")
    return [name for name in columns if fnmatchcase(name.casefold(), escaped)]


def find_column(name: str, columns: Iterable[str], where: str = "the data") -> str:
    """The one column that a user means by this name."""
    columns = list(map(str, columns))
    found = matching(name, columns)
    if len(found) > 1:
        raise InputError(f"{name!r} could be any of the columns {', '.join(found)} in {where}.")
    if not found:
        raise unknown_name("column", name, columns, where)
    return found[0]
