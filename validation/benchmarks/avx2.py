"""Without AVX-512.

Rows from above at their usual size, with the same checks of the answers, when Numba compiles for Haswell and
NumPy and JAX are held to AVX2 too. The processor is the same. The target is twice the peer's speed.
"""

import hmm
import rdex
import runners
from timing import Peer

ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c,+lzcnt,+movbe,+popcnt,+sse4.2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def timings(thorough):
    found = [
        *(one for one in runners.timings(thorough, sizes=[10_000]) if not one.job.endswith(".sample`")),
        *hmm.against_hmmlearn(hmm.people(hmm.PEOPLE, 500)),
        rdex.gradient(1, 960, 2),
    ]
    assert "zmm" not in hmm.assembly()
    return [
        one._replace(beside=one.beside._replace(target=2)) for one in found if isinstance(one.beside, Peer)
    ]
