"""Time limits, on a simulated clock."""

import threading

import pytest

from samples import TINY, TINY_SECTIONS, TINY_SPACE
from simulated_time import Machine, search_on
from swarmlens import SearchSpec
from swarmlens.api.records import CropRule
from swarmlens.datasets import list_dataset
from swarmlens_core.cores import usable_cores
from swarmlens_core.locators import Locator
from swarmlens_search.datasets import decoding
from swarmlens_search.datasets.decoded import DecodingKey
from swarmlens_search.datasets.library import Library
from swarmlens_search.store.ranking import ranked

SPEEDS = {"steady": lambda now: 2e9, "slowing": lambda now: 2e9 if now < 30 else 5e8}


@pytest.mark.parametrize("speed", [pytest.param("steady", marks=pytest.mark.long), "slowing"])
def test_the_ladder_uses_its_time_and_no_more(stripes, tmp_path, monkeypatch, speed):
    settings = {"stop_when_perfect": "false", "epochs": "10000"}
    spec = SearchSpec(time_limit_seconds=60, settings=settings)
    search, _, seconds = search_on(Machine(SPEEDS[speed]), stripes, spec, tmp_path, monkeypatch)
    assert search.test.accuracy > 0.9
    assert 50 < seconds <= 60


@pytest.mark.parametrize("slowed", [pytest.param(2e9, marks=pytest.mark.long), 5e8])
def test_a_time_limit_cuts_effort_and_gives_the_rest_to_the_best(
    stripes, tmp_path, monkeypatch, slowed
):
    settings = TINY | {"epochs": "10000"}
    spec = SearchSpec(space=TINY_SPACE, trials=500, time_limit_seconds=22, settings=settings)
    machine = Machine(lambda now: 2e9 if now < 15 else slowed)
    search, trials, seconds = search_on(machine, stripes, spec, tmp_path, monkeypatch)
    assert 19 < seconds <= 22
    assert trials[0].effort < 1
    assert 0 < search.trials < 500
    assert "of their epochs" in search.cuts[0]
    assert search.test.images == 16
    best = ranked(trial for trial in trials if trial.stage == "search")[0]
    assert any(t.point == best.point and t.epochs > best.epochs for t in trials)


@pytest.mark.long
def test_under_a_time_limit_every_stage_of_the_hybrid_runs(stripes, tmp_path, monkeypatch):
    settings = TINY_SECTIONS | {"epochs": "10000", "depth": "1", "retrainings": "1"}
    spec = SearchSpec(preset="bees-paper", settings=settings, time_limit_seconds=30)
    search, trials, seconds = search_on(
        Machine(SPEEDS["steady"]), stripes, spec, tmp_path, monkeypatch
    )
    assert seconds <= 30
    assert search.cuts
    assert {t.stage for t in trials if t.epochs} >= {"plain", "bayes", "retrained", "bees"}


def test_reading_stops_within_a_file_of_being_given_up(stripes, tmp_path, monkeypatch):
    library, abandoned, read = Library(tmp_path), threading.Event(), []
    with library.upload() as upload:
        upload.add((image.record, image.read()) for image in list_dataset(stripes))
        dataset = library.get(upload.finish().name)
    key, thumbnail = DecodingKey("any", (CropRule(8, 8),)), decoding.thumbnail

    def giving_up(*arguments):
        read.append(abandoned.set())
        return thumbnail(*arguments)

    monkeypatch.setattr(decoding, "thumbnail", giving_up)
    with pytest.raises(InterruptedError):
        decoding.decode_dataset(
            dataset, key, Locator(), tmp_path / "view", lambda _: None, abandoned
        )
    assert len(read) <= usable_cores()
