import numpy as np
import pytest

from racesim.execution.scheduler import Costs, Job, Outcome


def test_the_forecast_outlives_the_first_tasks_imports_and_a_few_slow_fits():
    costs, job, forecasts = Costs(), Job("source", ("cell",), np.array([1])), []
    for seconds in [30.0, *[*[0.5] * 19, 10.5] * 20]:
        costs.learn(job, Outcome(share=1, seconds=seconds, fitting={"cell": seconds}))
        forecasts.append(costs.seconds(job))
    assert forecasts[19] == pytest.approx(0.5, abs=0.1)
    assert forecasts[100:] == pytest.approx([1.0] * 301, abs=0.2)
