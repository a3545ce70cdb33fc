"""From a probability of responding to a go RT."""

from typing import NamedTuple

from racesim.arrays import Floats

# The density of go RTs is measured over this share of them to either side.
WINDOW = 0.2


class Ranking(NamedTuple):
    """The sorted go responses, of which a p(respond) points to the one at rank `p * ranked`.

    Omissions that are replaced take the ranks after the responses, and have the slowest one's RT.
    With `spacing`, the rank is `p * spacing` instead, and is interpolated.
    """

    rts: Floats
    ranked: float
    spacing: float | None = None

    def quantile(self, failed: float, trials: float) -> float:
        """The go RT for a p(respond) of `failed / trials`."""
        last = len(self.rts)
        if self.spacing is None:
            return float(self.rts[min(max(round(failed * self.ranked / trials), 1), last) - 1])
        below, part = divmod(min(max(failed * self.spacing / trials, 1), last), 1)
        low, high = float(self.rts[int(below) - 1]), float(self.rts[min(int(below), last - 1)])
        return low + part * (high - low)

    def sparsity(self, p_respond: float) -> float:
        """How fast the go RT rises with p(respond), in seconds: one over the density there."""
        last = len(self.rts) - 1
        middle = min(p_respond * self.ranked, last)
        # The window narrows toward either end, where the density changes fast.
        reach = max(min(WINDOW * last, 0.8 * middle, 0.8 * (last - middle)), 2)
        low, high = max(int(middle - reach), 0), min(int(middle + reach), last)
        return (self.rts.item(high) - self.rts.item(low)) * self.ranked / max(high - low, 1)
