"""One conformance suite for every method, and single steps worked out from the equations."""

import gc
import math
import pickle
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wilcoxon

from swarmlens import SwarmlensError
from swarmlens_search.methods import METHODS, OptunaSampler, conformance
from swarmlens_search.methods.loading import MethodCatalogue
from swarmlens_search.methods.method import Axis, Problem
from swarmlens_search.methods.optuna_samplers import Tpe
from swarmlens_search.methods.surrogate import Surrogate, expected_improvement

FIREFLY = Path(__file__).parents[1] / "examples/firefly.py"


def rosenbrock(x):
    y = x + 1
    return (100 * (y[:, 1:] - y[:, :-1] ** 2) ** 2 + (1 - y[:, :-1]) ** 2).sum(axis=1)


def make(name, dimensions, seed=0, **settings):
    kind = METHODS[name]
    return kind(dimensions, np.random.default_rng(seed), kind.Settings(**settings))


@pytest.mark.parametrize("check", conformance.CHECKS)
@pytest.mark.parametrize("name", [*METHODS, f"{FIREFLY}:Firefly"])
def test_conformance(name, check):
    if name == "optuna-gp" and not find_spec("torch"):
        with pytest.raises(SwarmlensError, match=r"pip install '.\[optuna-gp\]'"):
            check(METHODS[name])
        return
    check(MethodCatalogue(any_file=True).get(name))


def test_a_method_from_a_file_reaches_a_worker_that_lacks_the_file(tmp_path):
    (file := tmp_path / "mine.py").write_text(FIREFLY.read_text())
    sent = pickle.dumps(MethodCatalogue(any_file=True).get(f"{file}:Firefly"))
    file.unlink()
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).Settings().jitter)"
    assert subprocess.check_output([sys.executable, "-c", script], input=sent) == b"0.3\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Firefly", "class FireFly", "has no class Firefly"),
        ("import numpy", "import numbpy", "ModuleNotFoundError in line 7: No module"),
        ("= points, errors", "= points", "Firefly.tell failed: ValueError in line 35: too many"),
    ],
)
def test_a_fault_in_a_methods_file_is_placed(tmp_path, old, new, message):
    (file := tmp_path / "mine.py").write_text(FIREFLY.read_text().replace(old, new))
    with pytest.raises(SwarmlensError, match=message):
        conformance.check_method(f"{file}:Firefly")


class Outside(METHODS["random"]):
    def ask(self, progress):
        return self.uniform_points() + 0.5


class Unseeded(METHODS["random"]):
    def ask(self, progress):
        return np.random.default_rng().random((2, self.dimensions))


class Maximiser(METHODS["pso"]):
    def tell(self, points, errors):
        super().tell(points, -errors)


@pytest.mark.parametrize(
    ("check", "kind"), list(zip(conformance.CHECKS, (Outside, Unseeded, Maximiser), strict=True))
)
def test_each_check_catches_its_fault(check, kind):
    with pytest.raises(SwarmlensError):
        check(kind)


@pytest.mark.parametrize("name", ["pso", "gwo", "woa", "bat"])
@given(
    dimensions=st.integers(1, 5),
    agents=st.integers(1, 4),
    errors=st.lists(st.sampled_from([0.0, 0.5, 1.0, math.inf]), min_size=1),
)
def test_a_swarm_of_any_size_stays_in_the_cube(name, dimensions, agents, errors):
    method = make(name, dimensions, agents=agents)
    for generation in range(4):
        points = method.ask(generation / 3)
        assert points.shape == (agents, dimensions)
        assert ((points >= 0) & (points <= 1)).all()
        method.tell(points, np.resize(errors, agents))


@pytest.mark.parametrize("function", [conformance.sphere, rosenbrock])
@pytest.mark.parametrize(
    ("name", "dimensions", "budget", "seeds"),
    [
        *((name, 14, 110, 20) for name in ("pso", "gwo", "woa", "bat")),
        ("bees", 4, 260, 20),
        ("bayes", 4, 30, 7),
        *((name, 14, 110, 6) for name in ("guided", "evolution", "cma-es")),
        ("tpe", 5, 60, 6),
        ("de", 6, 110, 10),
    ],
)
def test_beats_random_search_on_shifted_functions(function, name, dimensions, budget, seeds):
    def bests(method):
        shifted = [conformance.shifted(function, seed, dimensions) for seed in range(seeds)]
        kind = METHODS[method]
        return [
            f(conformance.minimise(kind, f, dimensions, budget, s)).min()
            for s, f in enumerate(shifted)
        ]

    assert wilcoxon(bests(name), bests("random"), alternative="less").pvalue < 0.05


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


def test_one_iteration_of_the_papers_bees():
    bees = make("bees", 4)
    scouts = bees.ask(0)
    bees.tell(scouts, np.array([5.0, 1.0, 4.0, 2.0, 6.0, 3.0]))
    points = bees.ask(0)
    assert len(scouts) + len(points) == 21 == bees.points_in(1, bees.settings)
    moves = points[:12] - scouts[[1] * 6 + [3] * 3 + [5] * 3]
    assert ((moves != 0).sum(axis=1) == 1).all()
    assert np.abs(moves).max() <= 0.1

    # The elite site only ties, the second improves, and a scout displaces the third.
    bees.tell(points, np.array([1.0] * 6 + [9, 0.5, 9] + [9] * 3 + [9, 2.5, 9]))
    assert np.array_equal([site.point for site in bees.sites], [points[7], scouts[1], points[13]])


@pytest.mark.parametrize(
    ("variant", "reach", "kept"),
    [("basic", 0.1, True), ("shrinking", 0.064, True), ("abandoning", 0.1, False)],
)
def test_a_site_that_stops_improving(variant, reach, kept):
    bees = make("bees", 2, scouts=2, sites=1, variant=variant, patience=2)
    first = bees.ask(0)
    bees.tell(first, np.array([1.0, 2.0]))
    for _ in range(2):
        points = bees.ask(0)
        bees.tell(points, np.full(len(points), 3.0))
    (site,) = bees.sites
    assert (site.reach, np.array_equal(site.point, first[0])) == (pytest.approx(reach), kept)


def test_expected_improvement():
    gains = expected_improvement(np.array([0.0, -1.0, 1.0]), np.array([2.0, 0.0, 0.0]), best=0.0)
    assert gains == pytest.approx([2 / math.sqrt(2 * math.pi), 1, 0])


def test_bayes_proposes_several_different_points_at_once():
    points = conformance.minimise(
        METHODS["bayes"], conformance.shifted(conformance.sphere, 0, 2), 2, 14, 0
    )
    assert len(np.unique(points.round(4), axis=0)) == 14


def test_tpe_learns_from_the_points_that_it_is_told_whatever_it_asked_for():
    rng = np.random.default_rng(0)
    method, points = Tpe(2, rng), rng.random((1000, 2))
    method.ask(0)
    method.tell(points, np.abs(points - 0.8).sum(axis=1))
    assert np.median(np.abs(method.ask(0.5) - 0.8)) < 0.1


MIXED = (Axis(4, ordered=False), Axis(3), Axis(1), Axis())


def drive(name, problem, error, generations, **settings):
    kind = METHODS[name]
    method, seen = kind.on(problem, np.random.default_rng(0), kind.Settings(**settings)), []
    for _ in range(generations):
        seen.append(method.ask(0))
        method.tell(seen[-1], error(seen[-1]))
    return np.vstack(seen)


def test_a_sampler_of_optuna_gets_real_categories_and_whole_numbers():
    met = []

    class Recording(optuna.samplers.RandomSampler):
        def after_trial(self, study, trial, state, values):
            met.append((list(trial.distributions.values()), list(trial.params.values()), values))

    class Own(OptunaSampler):
        def sampler(self, seed):
            return Recording(seed)

    method = Own.on(problem := Problem(MIXED), np.random.default_rng(0))
    method.tell(points := method.ask(0), np.arange(10.0))
    (category, whole, _, real), params, values = met[7]
    assert (category.choices, whole.high, real.high, values) == ((0, 1, 2, 3), 2, 1.0, [7.0])
    assert params == [*problem.bins(points)[7, :3], points[7, 3]]


def test_evolution_changes_one_gene_of_the_best_that_is_still_alive():
    problem, kind = Problem(MIXED), METHODS["evolution"]
    settings = kind.Settings(agents=50, population=2, tournament=40)
    method = kind.on(problem, np.random.default_rng(0), settings)
    points = problem.centred(np.array([[0.1] * 4, [0.5] * 4, [0.9] * 4]))
    method.tell(points, np.array([0.0, 1.0, 2.0]))
    changed = method.ask(0) != points[1]
    assert (changed.sum(axis=1) == 1).all()
    assert changed.any(axis=0).tolist() == [True, True, False, True]


@given(
    axes=st.lists(st.builds(Axis, st.integers(1, 4), st.booleans()), min_size=1, max_size=3),
    errors=st.lists(st.sampled_from([0.0, 0.5, 1e9, math.inf]), min_size=1, max_size=5),
)
def test_the_guided_swarm_repeats_nothing_while_much_is_untried(axes, errors):
    bare = Problem(tuple(axes))
    problem = Problem(bare.axes, identify=lambda point: tuple(bare.bins(point)))
    points = drive(
        "guided", problem, lambda p: np.resize(errors, len(p)), 3, startup_trials=3, agents=2
    )
    fresh = min(len(points), math.prod(axis.levels for axis in axes))
    assert len(set(map(problem.identify, points[:fresh]))) == fresh


def test_the_guided_swarm_solves_a_mixed_problem_with_a_stepped_error():
    problem = Problem((*MIXED, *[Axis()] * 7))

    def error(points):
        wrong = problem.bins(points)[:, 0] != 2
        return np.floor(50 * (wrong + ((points[:, 3:7] - 0.7) ** 2).sum(axis=1))) / 50

    assert error(drive("guided", problem, error, 20)).min() == 0
    assert error(drive("random", problem, error, 9)).min() > 0


def test_the_surrogate_predicts_what_it_left_out_and_grows_surer():
    rng, surrogate = np.random.default_rng(0), Surrogate(Problem(MIXED))
    points = rng.random((30, 4))
    surrogate.fit(points, np.sin(5 * points[:, 3]) + (points[:, 0] < 0.25))
    forecast = surrogate.forecast(np.vstack([points, rng.random((5, 4))]))
    assert forecast.means[:30] == pytest.approx(surrogate.denoised())
    assert np.corrcoef(surrogate.left_out(), surrogate.denoised())[0, 1] > 0.95
    after = surrogate.after_trying(forecast, 32)
    assert (after.variances <= forecast.variances).all()
    assert after.variances[32] < forecast.variances[32]


def test_a_librarys_loop_gives_the_librarys_own_points_and_then_ends(capfd, caplog):
    import mealpy

    def error(points):
        return ((points - 0.3) ** 2).sum(axis=-1)

    before, direct = set(threading.enumerate()), []
    ours = drive("mealpy", Problem((Axis(),) * 3, 40), error, 35, optimiser="originalhho")
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")
    problem = {"bounds": mealpy.FloatVar([0.0] * 3, [1.0] * 3)}
    problem["obj_func"] = lambda point: direct.append(point.copy()) or error(point)
    seed = int(np.random.default_rng(0).integers(2**32))
    mealpy.HHO.OriginalHHO(epoch=3, pop_size=10).solve(problem, seed=seed)
    assert np.array_equal(ours, direct[:35])
    gc.collect()
    for thread in set(threading.enumerate()) - before:
        thread.join()


@pytest.mark.parametrize(
    ("optimiser", "message"),
    [("Unseeded", "does not repeat"), ("hho", "try OriginalHHO"), ("OriginalCEM", "agents=10")],
)
def test_an_optimiser_of_mealpy_that_cannot_serve_is_refused(optimiser, message, monkeypatch):
    import mealpy

    class Unseeded(mealpy.PSO.OriginalPSO):
        def solve(self, problem, seed):
            return super().solve(problem)

    known = mealpy.get_all_optimizers(verbose=False) | {"Unseeded": Unseeded}
    monkeypatch.setattr(mealpy, "get_all_optimizers", lambda verbose: known)
    with pytest.raises((SwarmlensError, ValueError), match=message):
        METHODS["mealpy"].Settings(optimiser=optimiser)
