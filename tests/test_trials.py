import numpy as np
import pandas as pd
import pytest

from racesim.errors import InputError
from racesim.trials import numeric_column, require_columns, response_times, seconds_column


def test_a_missing_column_is_named_with_who_needs_it():
    with pytest.raises(InputError, match=r"MeanSSRT needs the column 'ssd'.*rt, SSD"):
        require_columns(pd.DataFrame({"rt": [], "SSD": []}), ["rt", "ssd"], "MeanSSRT")


@pytest.mark.parametrize("dtype", ["float32", "Int64", "boolean", "category", object])
def test_any_numeric_column_becomes_floats(dtype):
    values = numeric_column(pd.DataFrame({"correct": pd.Series([1, None, 0], dtype=dtype)}), "correct")
    assert values.dtype == np.float64
    np.testing.assert_array_equal(values, [1, np.nan, 0])


def test_text_among_numbers_is_named_with_its_row():
    with pytest.raises(InputError, match="row 2 has 'slow'"):
        numeric_column(pd.DataFrame({"rt": ["0.4", "slow"]}), "rt")


def test_milliseconds_are_refused_and_an_outlier_in_seconds_is_not():
    with pytest.raises(InputError, match="milliseconds"):
        seconds_column(pd.DataFrame({"ssd": [0, 0, 0, np.nan, 250, -100]}), "ssd")
    assert response_times(pd.DataFrame({"rt": [0.4, 1174.8, 0.6, np.nan]}))[1] == 1174.8


@pytest.mark.parametrize("code", [0, -1, -999, np.inf])
def test_a_code_for_no_response_is_not_taken_for_a_time(code):
    with pytest.raises(InputError, match="Leave it empty"):
        response_times(pd.DataFrame({"rt": [0.4, 0.5, code]}))
