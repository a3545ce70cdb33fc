"""Timings as the rows of a Markdown table."""

from math import inf

from timing import Floor, Limit, Peer

HEADER = (
    "| job | size | racesim takes | beside | ratio | target | |\n| --- | --- | --- | --- | --- | --- | --- |"
)


def rounded(number):
    return f"{float(f'{number:.{2 if number < 10 else 3}g}'):,g}"


def in_words(seconds):
    unit, per_second = next(
        pair for pair in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * pair[1] >= 0.995 or pair[0] == "µs"
    )
    return f"{rounded(seconds * per_second)} {unit}"


def ratio(timing):
    """The peer's time over racesim's, or racesim's over the floor's."""
    over = timing.seconds / timing.beside.seconds
    return 1 / over if isinstance(timing.beside, Peer) else over


def is_missed(timing):
    if isinstance(timing.beside, Peer):
        return ratio(timing) < timing.beside.target
    return ratio(timing) > getattr(timing.beside, "most", 1)


def _beside(timing):
    """The cells `beside`, `ratio` and `target`."""
    match timing.beside:
        case Peer(name, _, target):
            return name, f"{rounded(ratio(timing))}", f"≥ {target:g}"
        case Floor(name, _, most):
            return f"floor: {name}", f"{rounded(ratio(timing))}", f"≤ {most:g}" if most < inf else "none"
        case Limit(seconds):
            return "", "", f"≤ {in_words(seconds)}"


def row(timings):
    def marked(texts):
        return [
            f"**{text}**" if text and is_missed(one) else text
            for text, one in zip(texts, timings, strict=True)
        ]

    names, ratios, targets = zip(*map(_beside, timings), strict=True)
    targets = targets if len(set(targets)) > 1 else targets[:1] * (targets[0] != "none")
    sizes = [f"{one.size:,}" if isinstance(one.size, int) else one.size for one in timings]
    times = marked([in_words(one.seconds) for one in timings])
    notes = [one.note for one in timings] + [f"**Missed.** {one.why}" for one in timings if is_missed(one)]
    cells = [[timings[0].job], sizes, times, names[:1], marked(ratios), targets]
    texts = [
        *(" / ".join(filter(None, cell)) for cell in cells),
        " ".join(dict.fromkeys(filter(None, notes))),
    ]
    return f"| {' | '.join(texts)} |"


def table(timings):
    rows = {}
    for timing in timings:
        rows.setdefault((timing.job, getattr(timing.beside, "name", "")), []).append(timing)
    return "\n".join([HEADER, *map(row, rows.values())])
