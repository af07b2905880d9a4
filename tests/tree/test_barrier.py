import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import rcjax as rc

tree = rc.tree
Q, DEGREE = np.array([3.0, 10, 10, 10, 4.5, 50]), np.array([3.0, 3, 3, 3, 5, 8])
PLACE = np.array([0.5, 0.02, 0.4, 0.9, 0.3, 0.6])  # within the window, from p_u to p_s


@pytest.fixture(scope="module")
def window():
    return np.asarray(tree.p_u(Q, DEGREE)), np.asarray(tree.p_s(Q, DEGREE))


@pytest.fixture(scope="module")
def p(window):
    return window[0] + PLACE * (window[1] - window[0])


def first_moment(share, p, q, degree):
    """(1/n) log E Z over the pairing model, for Potts colourings with this share of colour 0.

    It counts colourings and pairings, and uses no message: the other colours share the rest
    equally, and the fraction of half-edges that lead from colour 0 to another is maximised over.
    """
    same = 1 / (1 - p)  # the weight of an edge between equal colours
    entropy = special.entr(share) + (q - 1) * special.entr((1 - share) / (q - 1))

    def edges(mixed):
        first, rest = share - mixed, 1 - share - mixed
        return (
            special.entr(first)
            + first * np.log(same)
            + 2 * (q - 1) * special.entr(mixed / (q - 1))
            + special.entr(rest)
            + rest * np.log((q - 1) * (same + q - 2))
        )

    best = least(lambda mixed: -edges(mixed), 0, min(share, 1 - share))
    return (1 - degree) * entropy + degree / 2 * (np.log(1 - p) - best)


def least(function, low, high):
    options = {"xatol": 1e-13}
    return optimize.minimize_scalar(function, bounds=(low, high), options=options).fun


def landscape(p, q, degree):
    """The first moment at the disordered peak, in the valley, and at the ordered peak."""

    def height(share):
        return first_moment(share, p, q, degree)

    shares = 1 - (1 - 1 / q) * np.linspace(1, 0, 120)[:-1] ** 3
    slopes = np.sign(np.diff([height(share) for share in shares]))
    valley, peak = np.flatnonzero(np.diff(slopes))
    return (
        height(1 / q),
        least(height, shares[valley], shares[valley + 2]),
        -least(lambda share: -height(share), shares[peak], shares[peak + 2]),
    )


@pytest.mark.slow
def test_the_barrier_is_the_valley_of_the_first_moment(p):
    disordered, valley, ordered = np.transpose(list(map(landscape, p, Q, DEGREE)))
    assert_allclose(tree.bethe_free_energy(p, Q, DEGREE, "unstable"), valley, atol=1e-10)
    assert_allclose(tree.barrier(p, Q, DEGREE), disordered - valley, atol=1e-10)
    assert_allclose(tree.barrier(p, Q, DEGREE, "ordered"), ordered - valley, atol=1e-10)


def test_the_ends_of_the_window_and_beyond(window):
    p_u, p_s = window
    assert_allclose(tree.barrier(p_u, Q, DEGREE, "ordered"), 0, atol=1e-14)
    assert_allclose(tree.barrier(p_s, Q, DEGREE), 0, atol=1e-14)
    assert (tree.barrier(p_u, Q, DEGREE) > 0).all()
    p_c = tree.p_c(Q, DEGREE)
    assert_allclose(tree.barrier(p_c, Q, DEGREE), tree.barrier(p_c, Q, DEGREE, "ordered"), 1e-9)
    for outside in (p_u - 1e-9, p_s + 1e-9, 0 * p_u, 0 * p_u + 1):
        assert np.isnan(tree.barrier(outside, Q, DEGREE)).all()
    assert np.isnan(tree.barrier(2 / DEGREE, 0 * Q + 2, DEGREE)).all()
    with pytest.raises(ValueError, match="phase must"):
        tree.barrier(0.87, 10, 3, "unstable")


@pytest.mark.slow
def test_derivatives_match_differences_and_count_the_open_edges(p, window):
    gradient = jax.jit(jax.vmap(jax.grad(tree.barrier, (0, 1))))
    in_p, in_q = gradient(p, Q, DEGREE)
    step = 1e-7
    for slope, (dp, dq) in ((in_p, (step, 0)), (in_q, (0, step))):
        rise = tree.barrier(p + dp, Q + dq, DEGREE) - tree.barrier(p - dp, Q - dq, DEGREE)
        assert_allclose(slope, rise / (2 * step), rtol=1e-5, atol=1e-8)
    # p(1 − p) ∂ log Z/∂p is the number of open edges, less a term that both points share.
    for at in (p, *window):
        closed = Q * (1 - at)
        fewer = at / (at + closed) - tree.edge_density(at, Q, DEGREE, "unstable")
        slope = gradient(at, Q, DEGREE)[0]
        assert_allclose(at * (1 - at) * slope, DEGREE / 2 * fewer, rtol=1e-5, atol=1e-12)
    assert np.isnan(gradient(window[0] / 2, Q, DEGREE)).all()
