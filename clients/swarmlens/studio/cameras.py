"""Shows a swarmlens source to a page, for as long as that page keeps its socket open."""

import asyncio
import re
import threading
from collections.abc import Sequence
from concurrent.futures import Future

from aiohttp import web

from swarmlens.errors import ForbiddenError, SwarmlensError
from swarmlens.watch import CameraLoop, Outputs, open_source
from swarmlens.watch.outputs.preview import FeedOutput
from swarmlens.watch.sources.source import Source
from swarmlens.web.feed import Feed

# A path could name any file of the machine, so those come from the command line alone.
_TYPED_SOURCE = re.compile(
    r"[0-9]{1,3}|/dev/video[0-9]+|picamera(:[0-9]+)?|(?i:rtsps?|https?)://.+"
)


async def show_source(socket: web.WebSocketResponse, name: str, offered: Sequence[str]) -> None:
    opened, has_left = Future[Feed](), threading.Event()
    # Python waits for this thread, as it must not exit in the middle of a camera's read.
    threading.Thread(target=_watch, args=(name, offered, opened, has_left), daemon=False).start()
    try:
        feed = await asyncio.shield(asyncio.wrap_future(opened))
        await feed.send_to(socket)
    finally:
        has_left.set()


def _watch(
    name: str, offered: Sequence[str], opened: Future[Feed], has_left: threading.Event
) -> None:
    try:
        if name not in offered and not _TYPED_SOURCE.fullmatch(name):
            raise ForbiddenError(
                "give a webcam's number, picamera, or an rtsp:// or http:// address; for a video "
                "or a folder, start the studio with --source"
            )
        source = open_source(name)
    except (SwarmlensError, OSError) as error:
        (refusal := Feed()).end("This source cannot be opened", str(error))
        opened.set_result(refusal)
        return
    opened.set_result((output := FeedOutput(source)).feed)
    threading.Thread(target=_play, args=(source, output, has_left), daemon=False).start()
    with source:  # Closing a camera also ends the wait for its next frame.
        has_left.wait()


def _play(source: Source, output: FeedOutput, has_left: threading.Event) -> None:
    try:
        with Outputs(output) as outputs:
            for observation in CameraLoop(source, None, outputs, real_time=True):
                if has_left.is_set():
                    break
                outputs.send(observation, source.live)
    except SwarmlensError as error:
        output.feed.end("This source has failed", str(error))
    else:
        output.end(None)
