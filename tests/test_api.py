import subprocess
import sys

import pytest

import racesim as rs


def test_files_stored_results_and_ssrts_need_no_numba():
    program = "import sys; from racesim import IntegrationSSRT, Results, fit_trials; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "racesim.io" in loaded.stdout.split() and "numba" not in loaded.stdout.split()


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(AttributeError, match="Did you mean 'GaussianHMM'"):
        rs.GaussianHmm  # noqa: B018
