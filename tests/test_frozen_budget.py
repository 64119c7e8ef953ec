"""Which frozen networks the default search takes, on simulated machines of several speeds."""

import asyncio
from types import SimpleNamespace

import pytest

from swarmlens_search.families.pretrained.space import BODIES, PretrainedSpace, bodies_in
from swarmlens_search.families.worker_jobs import Footprint
from swarmlens_search.plans.automatic.frozen_budget import fit_budget

IMAGES, CORES, MOST_MILLISECONDS = 300, 2, 10


class Machine:
    """It is `slowdown` times slower than the catalogue's. Its first timing also starts a worker."""

    def __init__(self, slowdown, seconds):
        self.slowdown, self.left, self.timed = slowdown, seconds, []

    def milliseconds(self, body):
        return self.slowdown * sum(network.milliseconds for network in body)

    async def footprint(self, candidate):
        self.left -= 0.04 * self.milliseconds(candidate.networks) + (0 if self.timed else 1.5)
        self.timed.append(candidate.networks)
        return Footprint(0, self.milliseconds(candidate.networks))

    async def excess(self, candidate):
        return self.milliseconds(candidate.networks) / MOST_MILLISECONDS

    async def has(self, backbones):
        return True

    def budget(self):
        spec = SimpleNamespace(max_size_bytes=None, max_latency_ms=MOST_MILLISECONDS)
        context = SimpleNamespace(
            forecast=SimpleNamespace(seconds_left=lambda: self.left, most_threads=CORES),
            data=SimpleNamespace(train=range(IMAGES), validation=(), labels="abc", folds=()),
            search=SimpleNamespace(test_images=0, fetcher=self),
            tracked=SimpleNamespace(search=SimpleNamespace(spec=spec), update=lambda **_: None),
            limits=self,
        )
        space = PretrainedSpace().with_settings(networks=",".join(BODIES))
        return asyncio.run(fit_budget(context, space, 110, has_rivals=True))


@pytest.mark.parametrize("slowdown", [1, 1.5, 2, 3, 4, 6, 10])
def test_the_largest_networks_within_the_limit_are_found_in_few_timings(slowdown):
    machine = Machine(slowdown, seconds=60)
    fitting = (b for b in BODIES if machine.milliseconds(*bodies_in(b)) <= MOST_MILLISECONDS)
    assert machine.budget().body == next(fitting)
    assert len(machine.timed) <= 4


@pytest.mark.parametrize("seconds", [3, 4, 5, 7])
def test_the_features_fit_into_the_time_that_the_timings_leave(seconds):
    machine = Machine(4, seconds)
    budget = machine.budget()
    assert IMAGES * budget.seconds_per_image / CORES < machine.left / 2
