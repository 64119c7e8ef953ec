"""One conformance suite for every method, and single steps worked out from the equations."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmlens_search.methods import METHODS

every_method = pytest.mark.parametrize("name", METHODS)


def make(name, dimensions, seed=0, **settings):
    kind = METHODS[name]
    return kind(dimensions, np.random.default_rng(seed), kind.Settings(**settings))


def minimise(method, function, generations=11):
    seen = []
    for generation in range(generations):
        points = method.ask(max(0, generation - 1) / 10)
        method.tell(points, function(points))
        seen.append(points.copy())
    return np.concatenate(seen)


def shifted_sphere(seed, dimensions=14):
    optimum = np.random.default_rng(1000 + seed).uniform(-4.1, 4.1, dimensions)
    return lambda points: ((points * 10.24 - 5.12 - optimum) ** 2).sum(axis=1)


@every_method
@given(
    dimensions=st.integers(1, 5),
    agents=st.integers(1, 4),
    errors=st.lists(st.sampled_from([0.0, 0.5, 1.0, math.inf]), min_size=1),
)
def test_points_stay_in_the_cube_whatever_the_errors(name, dimensions, agents, errors):
    method = make(name, dimensions, agents=agents)
    points = minimise(method, lambda some: np.resize(errors, len(some)), generations=4)
    assert points.shape == (4 * agents, dimensions)
    assert ((points >= 0) & (points <= 1)).all()


@every_method
def test_a_seed_repeats_and_another_does_not(name):
    first, again, other = (
        minimise(make(name, 3, seed), shifted_sphere(0, 3), generations=4) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@every_method
def test_what_was_told_is_not_changed(name):
    method, told = make(name, 3), []
    for _ in range(3):
        points = method.ask(0.5)
        errors = shifted_sphere(0, 3)(points)
        told.append((points, points.copy(), errors, errors.copy()))
        method.tell(points, errors)
    assert all(np.array_equal(p, p0) and np.array_equal(e, e0) for p, p0, e, e0 in told)


@pytest.mark.parametrize("name", sorted(set(METHODS) - {"random"}))
def test_beats_random_search_on_a_shifted_sphere(name):
    def median_best(method):
        spheres = {seed: shifted_sphere(seed) for seed in range(3 if name == "tpe" else 20)}
        bests = [f(minimise(make(method, 14, seed), f)).min() for seed, f in spheres.items()]
        return np.median(bests)

    assert median_best(name) < 0.65 * median_best("random")


class Scripted:
    """Stands in for the generator: each draw gives the next value, in every position."""

    def __init__(self, *values):
        self.values = list(values)

    def random(self, shape):
        return np.full(shape, self.values.pop(0))

    def integers(self, _, size):
        return np.full(size, self.values.pop(0))


def started(name, points, errors, *draws, **settings):
    method = make(name, 1, agents=len(points), **settings)
    method.tell(np.array(points)[:, None], np.array(errors))
    method.rng = Scripted(*draws)
    return method


def test_pso_steps():
    swarm = started("pso", [0.2, 0.5, 0.9], [2.0, 1.0, 3.0], 0.5, 0.2, 0.5, 0.25)
    # v = 2 × 0.2 × (0.5 − x), so 0.12, 0 and −0.16.
    points = swarm.ask(0)
    assert points.ravel() == pytest.approx([0.32, 0.5, 0.74])
    swarm.tell(points, np.array([2.5, 1.0, 2.0]))
    # w = 0.65. The first got worse: 0.078 + (0.2 − 0.32) + 0.5 × 0.18 = 0.048.
    # The last: −0.104 + 0 − 0.12 = −0.224, limited to −0.2.
    assert swarm.ask(0.5).ravel() == pytest.approx([0.368, 0.5, 0.54])


def test_grey_wolf_step_follows_the_best_three_ever_seen():
    pack = started("gwo", [0.2, 0.5, 0.8, 0.9], [1.0, 2.0, 3.0, 4.0], *[0.75, 0.25] * 3)
    pack.tell(np.array([[0.6]] * 4), np.full(4, 9.0))
    # a = 1, A = 0.5, C = 0.5; D = 0.5, 0.35 and 0.2; X = (−0.05 + 0.325 + 0.7) / 3.
    assert pack.ask(0.5).ravel() == pytest.approx([0.325] * 4)


@pytest.mark.parametrize(
    ("for_a", "for_spiral", "expected"),
    [
        (0.6, 0.9, 0.5 - 0.4 * abs(0.5 * 0.5 - 0.3)),  # |A| < 1: towards the best
        (0.8, 0.9, 0.9 - 1.2 * abs(0.5 * 0.9 - 0.3)),  # |A| ≥ 1: by a random whale
        (0.6, 0.1, 0.2 * math.exp(0.5) * math.cos(math.pi) + 0.5),  # the spiral, l = 0.5
    ],
)
def test_whale_steps(for_a, for_spiral, expected):
    pod = started("woa", [0.3, 0.5, 0.9], [2.0, 1.0, 3.0], for_a, 0.25, 2, 0.75, for_spiral)
    assert pod.ask(0)[0, 0] == pytest.approx(expected)


def test_bat_flies_or_walks():
    # f = 0.5 + (1.5 − 0.5) × 0.25, v = (0.6 − 0.5) × f.
    flying = started(
        "bat", [0.6, 0.5], [2.0, 1.0], 0.25, 0.9, 0.4, frequency_min=0.5, frequency_max=1.5
    )
    assert flying.ask(0).ravel() == pytest.approx([0.675, 0.5])
    # ε = 0.8, and the step is 0.3 × 0.5.
    walking = started("bat", [0.6, 0.5], [2.0, 1.0], 0.25, 0.9, 0.6)
    assert walking.ask(0).ravel() == pytest.approx([0.62, 0.62])


@pytest.mark.parametrize(("draw", "expected"), [(0.4, [0.1, 0.5]), (0.6, [0.6, 0.5])])
def test_bat_accepts_only_what_is_no_worse_and_within_its_loudness(draw, expected):
    bats = started("bat", [0.6, 0.5], [2.0, 1.0], draw)
    bats.tell(np.array([[0.1], [0.2]]), np.array([2.0, 1.5]))
    assert bats.positions.ravel().tolist() == expected
