"""The default search, its limits and its front, on a real server."""

import asyncio
import time
from types import SimpleNamespace

import numpy as np
import pytest

from samples import encoded, failure, json_lines, run
from simulated_time import Machine, search_on
from swarmlens import SearchSpec, SwarmlensError
from swarmlens.api.records import DataSummary
from swarmlens_core.model_file import Classifier
from swarmlens_search.evaluators.model_limits import ModelLimits
from swarmlens_search.families.worker_jobs import Footprint
from swarmlens_search.jobs.searches import specs
from swarmlens_search.plans.catalogue import PlanCatalogue
from swarmlens_search.plans.ladder_budget import is_clearly_better
from swarmlens_search.plans.plan import Context

BRIEF = {"epochs": "12", "stop_when_perfect": "false"}


@pytest.fixture(scope="module")
def slopes(tmp_path_factory):
    """Lines that lean left or right: mirroring swaps the labels, and shrinking blurs them."""
    folder, rng = tmp_path_factory.mktemp("slopes"), np.random.default_rng(0)
    rows, columns = np.indices((20, 60))
    for label, lean in (("left", 1), ("right", -1)):
        (folder / label).mkdir()
        for number in range(40):
            wave = 128 + 60 * np.sin(2.2 * (columns + lean * rows) + rng.uniform(0, 6))
            pixels = (wave + rng.normal(0, 25, wave.shape)).clip(0, 255).astype(np.uint8)
            (folder / label / f"{number}.png").write_bytes(encoded(pixels, "PNG"))
    return folder


@pytest.mark.long
def test_a_search_with_no_options_but_time(slopes, tmp_path, monkeypatch):
    spec = SearchSpec(time_limit_seconds=600, settings={"epochs": "30", "precision": "float32"})
    search, trials, _ = search_on(Machine(lambda now: 3e10), slopes, spec, tmp_path, monkeypatch)
    (*scouts, final), model = trials, tmp_path / search.name / "model.onnx"
    assert [(t.stage, t.hyperparameters["depth"]) for t in scouts] == [("scout", 1), ("scout", 2)]
    assert max(trial.score for trial in scouts) == 1
    assert (final.stage, final.threads, search.best.number) == ("final", 2, final.number)
    assert (final.hyperparameters["mirror"], final.hyperparameters["recolour"]) == (0, 1)
    assert search.test.accuracy == 1
    assert search.size_bytes == model.stat().st_size
    crop = Classifier(model.read_bytes()).model.crop
    assert (crop.height, crop.width) == (20, 61)


def test_without_a_clock_it_climbs_every_rung_and_resumes_to_the_same_end(slopes, searches):
    spec = SearchSpec(searches.upload_dataset(slopes).name, trials=6, settings=BRIEF)
    plain, broken = (searches.create_search(spec).name for _ in range(2))
    next(search for search in searches.watch(broken) if search.trials >= 2)
    searches.cancel(broken)
    searches.resume(broken)
    assert searches.wait(plain).test == searches.wait(broken).test
    first, second = (
        [(t.stage, t.point, t.validation_loss) for t in searches.list_trials(name)]
        for name in (plain, broken)
    )
    assert first == second
    assert [stage for stage, *_ in first] == [*["scout"] * 4, "promoted", "final"]


@pytest.mark.long
def test_a_size_limit_holds_and_the_front_can_be_downloaded(slopes, search_server, tmp_path):
    server = ("--server", search_server.address)
    options = ("--trials=4", "--set=epochs=12", "--max-size=40kB", "--name=small", *server)
    (search,) = json_lines("search", slopes, *options, cwd=tmp_path)
    assert 10_000 < (tmp_path / "small.onnx").stat().st_size <= 40_000
    front = json_lines("front", "small", *server)
    assert [m["trial"]["number"] for m in front if m["winner"]] == [search["best"]["number"]]
    assert [m["latency_ms"] for m in front] == sorted(m["latency_ms"] for m in front)
    assert "(winner)" in run("front", "small", *server).stdout
    listed = next(model for model in front if not model["winner"])
    number = listed["trial"]["number"]
    run("download", "small", "--trial", number, *server, cwd=tmp_path, check=True)
    file = (tmp_path / f"small-{number}.onnx").read_bytes()
    assert len(file) <= listed["size_bytes"] <= 40_000
    assert Classifier(file).model.parameters == listed["trial"]["parameters"]
    assert "is not kept" in failure("download", "small", "--trial=99", *server, cwd=tmp_path)


def test_an_impossible_limit_is_refused_before_any_trial(slopes, searches):
    name = searches.start_search(slopes, SearchSpec(max_latency_ms=1e-5)).name
    with pytest.raises(SwarmlensError, match=r"no network fits.*the smallest needs .* ms"):
        searches.wait(name)
    assert searches.list_trials(name) == []


@pytest.mark.parametrize(("multiply_adds", "is_measured"), [(1e7, False), (1e9, True)])
def test_loose_limits_still_hold_a_large_network(multiply_adds, is_measured):
    limits = ModelLimits(SearchSpec(max_latency_ms=10), ("a", "b"), 0, None, "", 0)
    limits.are_tight = False
    limits.footprint = lambda _: asyncio.sleep(0, Footprint(1, latency_ms=12))
    excess = asyncio.run(limits.excess(SimpleNamespace(multiply_adds=lambda: multiply_adds)))
    assert (excess > 1) == is_measured


def test_a_swarm_runs_on_compact_and_an_oversized_candidate_fails_alone(slopes, searches):
    settings = {"epochs": "3", "width": "8..256", "depth": "0"}
    spec = SearchSpec(method="gwo", trials=3, settings=settings, max_size_bytes=30_000)
    search = searches.wait(searches.start_search(slopes, spec).name)
    assert search.size_bytes <= 30_000
    assert any("over the limits" in trial.error for trial in searches.list_trials(search.name))


@pytest.mark.parametrize(
    ("images", "side", "scouts", "promoted"),
    [(1000, 32, 10, 2), (100_000, 32, 2, 0), (100_000, 64, 4, 2)],
)
def test_much_data_for_the_time_leaves_more_of_it_to_the_final(images, side, scouts, promoted):
    plans = PlanCatalogue()
    data = DataSummary((), images, 0, 0, {}, (), side, side)
    ladder = plans.plan_for(specs.completed(SearchSpec(space="compact"), plans), data)
    forecast = SimpleNamespace(
        deadline=time.monotonic() + 300,
        workers=2,
        train_images=images,
        costs=SimpleNamespace(work_per_second=3e10, overhead=lambda candidate: 1),
    )
    budget = ladder._fit_budget(
        Context(None, forecast, SimpleNamespace(are_tight=False), *[None] * 3)
    )
    assert (budget.short_trials, budget.promoted) == (scouts, promoted)


def test_one_image_more_is_no_clear_win():
    assert not is_clearly_better(1, 0.98, 50)
    assert is_clearly_better(1, 0.98, 2000)
    assert not is_clearly_better(0.98, 1, 2000)
