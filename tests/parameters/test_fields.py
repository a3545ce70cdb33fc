import pytest

import racesim as rs


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rs.Wald(drift=3, thresold=2), "'thresold' in Wald. Did you mean 'threshold'"),
        (lambda: rs.Design(500), "Design takes these arguments by name: trials, blocks"),
        (lambda: rs.Factor(["a", "b"], [0.3, 0.7]), "Factor takes these arguments by name: shares"),
    ],
)
def test_a_wrong_argument_is_explained(make, message):
    with pytest.raises(rs.InputError, match=message):
        make()


def test_a_model_shows_as_code_that_makes_it():
    race = rs.Race(
        go=rs.Wald(drift=rs.by("match", values={True: 3.0, False: 1.0}), threshold=1.8, t0=rs.fixed(0.2)),
        stop=rs.ExGaussian(mu=0.2, sigma=0.04, tau=0.05),
    )
    assert eval(repr(race), {name: getattr(rs, name) for name in rs.__all__}) == race
