import numpy as np
import pandas as pd
import pytest

from racesim.errors import InputError


def staircase_session(rng, name, trials=160):
    stop = rng.permutation(np.arange(trials) % 4 == 0)
    stimulus = rng.choice(["left", "right"], trials)
    response = np.where(rng.random(trials) < 0.9, stimulus, np.where(stimulus == "left", "right", "left"))
    rt = np.round(rng.normal(0.45, 0.05, trials) + rng.exponential(0.15, trials), 3)
    rt[(rng.random(trials) < 0.03) | (rt > 1.5)] = np.nan
    level, before, after = 0.1, [], []
    for trial in range(trials):
        before.append(level)
        if stop[trial]:
            rt[trial] = np.nan if rt[trial] > level + rng.normal(0.4, 0.03) else rt[trial]
            level = round(max(0, level + (0.05 if np.isnan(rt[trial]) else -0.05)), 3)
        after.append(level)
    frame = pd.DataFrame({"participant": name, "trial": np.arange(1, trials + 1), "stimulus": stimulus})
    return frame.assign(
        response=pd.Series(response).where(rt > 0),
        correct=np.where(rt > 0, response == stimulus, np.nan),
        rt=rt,
        ssd=np.where(stop, before, np.nan),
        before=before,
        after=after,
    )


@pytest.fixture
def logged():
    """Three people's stop-signal trials, with the staircase's level before and after each."""
    rng = np.random.default_rng(8)
    return pd.concat([staircase_session(rng, name) for name in ("007", "7", "NA")], ignore_index=True)


@pytest.fixture
def clean(logged):
    return logged.drop(columns=["before", "after"])


@pytest.fixture
def read(tmp_path):
    """Saves a table or a text, and reads it back as trials."""
    from racesim.io import read_trials

    def save_and_read(content, name="trials.csv", **options):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_bytes(text.encode())
        return read_trials(tmp_path / name, quiet=True, **options)

    return save_and_read


@pytest.fixture
def same(clean):
    """Asserts that these columns are those of the clean trials."""

    def check(trials, columns="participant rt ssd", expected=clean):
        assert len(trials) == len(expected)
        for name in columns.split():
            if expected[name].dtype.kind == "f":
                np.testing.assert_allclose(trials[name], expected[name], atol=1e-9, err_msg=name)
            else:
                assert list(trials[name].astype(object).fillna("")) == list(expected[name].fillna("")), name

    return check


@pytest.fixture
def answered():
    def answer(read, table, question, case=0, **options):
        """The trials after one of the answers to the question that the table must raise."""
        with pytest.raises(InputError, match=question) as raised:
            read(table, **options)
        return read(table, **options | list(raised.value.answers.values())[case])

    return answer
