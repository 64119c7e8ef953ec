"""How the default search chooses between frozen networks and trained ones."""

import asyncio
import time
from types import SimpleNamespace

import numpy as np
import pytest

from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families.worker_jobs import TrainingData
from swarmlens_search.plans.automatic import by_validation
from swarmlens_search.plans.automatic.by_folds import chosen, honest_logits
from swarmlens_search.plans.automatic.by_validation import contest
from swarmlens_search.plans.automatic.contenders import Contender

ROWS = np.arange(120, dtype=np.int32)
EXAMPLES, FOLDS = Examples(ROWS, ROWS // 60), ROWS % 12 + 1


def contender(name, wrong):
    return Contender(name, np.eye(2)[EXAMPLES.classes ^ np.isin(ROWS, wrong)])


def test_a_trained_network_must_lead_by_more_than_luck():
    frozen = contender("frozen", ROWS[:10])
    assert chosen([frozen, contender("lucky", ROWS[20:29])], EXAMPLES).trial == "frozen"
    assert chosen([frozen, contender("better", ROWS[20:21])], EXAMPLES).trial == "better"


def test_near_misses_tell_apart_what_a_few_mistakes_cannot():
    frozen, rival = contender("frozen", ROWS[:5]), contender("rival", ROWS[20:23])
    frozen.held_out[:] *= 4
    rival.held_out[:] *= 4
    assert chosen([frozen, rival], EXAMPLES).trial == "frozen"
    frozen.held_out[60:90] /= 40
    assert chosen([frozen, rival], EXAMPLES).trial == "rival"


def test_a_rival_that_is_slow_to_get_ready_leaves_the_time_to_score_the_frozen_networks():
    async def never_ready(rival, reserve):
        await asyncio.Event().wait()

    async def run():
        search = SimpleNamespace(deadline=time.monotonic() + 3600, context_for=never_ready)
        forecast = SimpleNamespace(seconds_left=lambda: 3600, effective_validation=100)
        frozen = contender("frozen", [])._replace(closing_seconds=3599)
        tuning = SimpleNamespace(run=None)
        await contest(SimpleNamespace(search=search, forecast=forecast), None, tuning, frozen)

    with pytest.raises(TimeoutError):
        asyncio.run(run())


@pytest.mark.parametrize(("seconds_used", "winner"), [(40, "scratch"), (700, "frozen")])
def test_the_time_that_fine_tuning_cannot_use_goes_to_a_network_from_scratch(
    monkeypatch, seconds_used, winner
):
    left = [800]
    monkeypatch.setattr(by_validation, "_probe", lambda *_: asyncio.sleep(0, 0.62))

    async def tune(context):
        left.append(800 - seconds_used)

    trained = SimpleNamespace(name="scratch", score=0.88)
    scratch = SimpleNamespace(run=lambda _: asyncio.sleep(0, trained))
    frozen = Contender(SimpleNamespace(name="frozen", score=0.79), None, closing_seconds=60)
    context = SimpleNamespace(
        search=SimpleNamespace(deadline=None, context_for=lambda *_: asyncio.sleep(0, "ready")),
        forecast=SimpleNamespace(seconds_left=lambda: left[-1], effective_validation=5000),
    )
    assert asyncio.run(contest(context, scratch, SimpleNamespace(run=tune), frozen)).name == winner


def test_the_winners_own_luck_does_not_raise_the_score():
    # The rival's whole lead lies in one quarter, where the other quarters would not choose it.
    contenders = [contender("frozen", ROWS[FOLDS == 1]), contender("rival", [])]
    data = TrainingData(None, ("a", "b"), EXAMPLES, EXAMPLES[:0], (), folds=FOLDS)
    logits = honest_logits(SimpleNamespace(data=data), contenders)
    assert chosen(contenders, EXAMPLES).trial == "rival"
    assert np.sum(logits.argmax(axis=1) != EXAMPLES.classes) == 10
