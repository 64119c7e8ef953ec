"""The inference server's queueing, on real threads, with work that the test releases."""

import asyncio
import threading

import pytest

from swarmlens.errors import OverloadedError
from swarmlens_inference.decoding_memory import Budget, Claim
from swarmlens_inference.streams import Streams
from swarmlens_inference.threads import MAX_WAITING, Threads


class Recording:
    def __init__(self, gate):
        self.gate, self.order = gate, []

    def take_quickly(self, request, done):
        return False

    def is_live(self, request):
        return False

    def answer(self, request, turn):
        self.gate.wait()
        turn.wait()
        self.order.append(request)
        return request


def test_a_greedy_stream_gets_no_more_turns_and_is_read_only_so_far_ahead():
    async def scenario():
        threads, conversation, read = Threads(1), Recording(threading.Event()), []
        streams = Streams(threads)

        async def requests(name, count):
            for number in range(count):
                read.append(name)
                yield name, number

        async def answers(name, count):
            return [a async for a in streams.answer(requests(name, count), conversation)]

        both = asyncio.gather(answers("greedy", 100), answers("modest", 3))
        while read.count("modest") < 3:
            await asyncio.sleep(0)
        assert read.count("greedy") < 10
        conversation.gate.set()
        greedy, _ = await both
        threads.close()
        assert [number for _, number in greedy] == list(range(100))
        assert [name for name, _ in conversation.order[:6]] == ["greedy", "modest"] * 3

    asyncio.run(scenario())


@pytest.mark.parametrize("count", [1, 2])
def test_large_images_share_one_budget_and_hold_up_no_stream(count):
    async def scenario():
        threads, budget, gate, decoding = Threads(count), Budget(100), threading.Event(), []

        def decode():
            claim = Claim(10, budget=budget)
            claim.before_decoding(60)
            decoding.append(True)
            gate.wait()
            claim.release()

        async def frames():
            for number in range(1, 4):
                yield number

        batch = asyncio.gather(*(threads.run(decode) for _ in range(4)))
        while not decoding:
            await asyncio.sleep(0)
        (ready := threading.Event()).set()
        assert [a async for a in Streams(threads).answer(frames(), Recording(ready))] == [1, 2, 3]
        assert len(decoding) == 1
        gate.set()
        await batch
        threads.close()

    asyncio.run(scenario())


def test_calls_beyond_the_queue_are_refused_at_once():
    async def scenario():
        threads, gate = Threads(1), threading.Event()
        queued = asyncio.gather(*(threads.run(gate.wait) for _ in range(1 + MAX_WAITING)))
        await asyncio.sleep(0)
        with pytest.raises(OverloadedError):
            await threads.run(gate.wait)
        gate.set()
        assert all(await queued)
        assert await threads.run(gate.wait)
        threads.close()

    asyncio.run(scenario())


def test_a_live_stream_that_outruns_the_server_is_shed_rather_than_left_unread():
    class Live(Recording):
        def is_live(self, request):
            return True

        def refusal(self, request, error):
            return type(error)

    async def scenario():
        threads, conversation = Threads(1), Live(threading.Event())

        async def requests():
            for number in range(1, 9):
                yield number

        answers = Streams(threads).answer(requests(), conversation)
        first = asyncio.ensure_future(anext(answers))
        for _ in range(5):
            await asyncio.sleep(0)
        conversation.gate.set()
        await first
        assert [answer async for answer in answers][:6] == [OverloadedError] * 6
        threads.close()

    asyncio.run(scenario())
