"""The preview page, in a real browser."""

import http.client
import itertools
import signal
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest

from browsing import DESKTOP, PHONE, chromium
from network_cameras import Camera
from samples import BLUE, GREEN, GREY, RED, SWARMLENS, eventually, plain, write_colour_model
from swarmlens import Frame, Prediction, Verdict
from swarmlens.launch import ServerProcess
from swarmlens.system.opencv import cv2, open_video
from swarmlens.watch import Observation
from swarmlens.watch.outputs.annotated import AnnotatedVideo
from swarmlens.watch.outputs.preview import Preview
from swarmlens.watch.sources.source import Shot, Source

CENTRE = "[...e.getContext('2d').getImageData(e.width / 2, e.height / 2, 1, 1).data].slice(0, 3)"
CROWD = tuple(
    Prediction("incorrect_mask", 0.9, True, (250 + 30 * n, 200, 28, 28)) for n in range(4)
)


@pytest.fixture(scope="module")
def page(require):
    with chromium(require) as opened:
        yield opened


@contextmanager
def previewing(page, source, server):
    arguments = ["camera", source, "--server", server.address, "--preview", "--preview-port=0"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([*SWARMLENS, *arguments], **pipes, text=True) as command:
        try:
            page.open(command.stderr.readline().removeprefix("preview: "))
            yield command
        finally:
            command.kill()


class Live(Source):
    live = True

    def __init__(self, rate=None):
        self.rate = rate

    def __iter__(self):
        return iter(())


def seen(image, predictions=CROWD[:1], seconds_ago=0):
    shot = Shot(Frame(0, image), time.monotonic() - seconds_ago)
    return Observation(shot, Verdict(0, predictions))


def test_the_page_shows_the_live_picture_and_names_each_outage(page, tmp_path):
    model = write_colour_model(tmp_path / "m.onnx", labels=("<b>red</b>", "green", "blue"))

    def shows_no_verdict(why):
        page.says("#verdict", why)
        assert (page.text(".label"), page.text(".stale strong")) == ("", why)

    with ExitStack() as stack:
        server = stack.enter_context(ServerProcess("inference", model))
        camera = stack.enter_context(Camera("http", RED))
        command = stack.enter_context(previewing(page, camera.url, server))
        page.says("#verdict", "<b>red</b> 100%")
        assert page.text(".label") == "<b>red</b> 100%"
        assert page.each("canvas", CENTRE)[0] == pytest.approx(RED, abs=12)

        command.send_signal(signal.SIGSTOP)
        shows_no_verdict("swarmlens is not answering")
        camera.colour = GREEN
        command.send_signal(signal.SIGCONT)
        page.says("#verdict", "green")
        assert page.each("canvas", CENTRE)[0] == pytest.approx(GREEN, abs=12)

        server.process.kill()
        shows_no_verdict("The server is lost")
        page.driver.refresh()
        shows_no_verdict("The server is lost")
        camera.server_close()
        shows_no_verdict("The camera is lost")
        command.terminate()
        shows_no_verdict("swarmlens has stopped")
    assert page.script_errors() == []


def test_one_image_waits_for_the_page_and_stays_there(page, colour_server, tmp_path):
    (image := tmp_path / "blue.tiff").write_bytes(plain(BLUE, "TIFF"))
    with previewing(page, image, colour_server) as command:
        page.says("#pace", "The file has finished")
        assert command.wait() == 0
    assert page.text("#verdict") == "incorrect_mask 100%"
    assert page.each("canvas", CENTRE)[0] == pytest.approx(BLUE, abs=12)


def test_a_file_that_loses_its_server_is_not_called_finished(page, colour_model, tmp_path):
    for number in range(600):
        (tmp_path / f"{number}.jpg").write_bytes(plain(RED))
    with ServerProcess("inference", colour_model) as server, previewing(page, tmp_path, server):
        page.says("#verdict", "no_mask")
        server.process.kill()
        page.says(".stale", "swarmlens-inference-server running")
    assert page.text("#verdict") == "swarmlens has stopped"


def test_a_frame_is_live_until_the_next_one_is_overdue(page):
    with Preview(0, {}, Live(rate=1 / 600)) as preview:
        preview.show(seen(plain(RED), seconds_ago=300))
        page.open(preview.url)
        page.says("#verdict", "incorrect_mask")
        preview.show(seen(plain(RED), seconds_ago=900))
        page.says(".stale", "The last frame is 9")
        assert page.text("#verdict") == "No new frames"


def test_a_picture_that_cannot_be_shown_takes_the_one_before_away(page):
    with Preview(0, {}, Live(rate=1 / 600)) as preview:
        preview.show(seen(plain(RED)))
        page.open(preview.url)
        page.find("canvas")
        preview.show(seen(b"no picture"))
        page.says(".stage", "cannot be shown")
        assert page.each("canvas", "1") == []


@pytest.mark.parametrize("size", [PHONE, DESKTOP])
def test_labels_are_legible_and_apart_under_a_header_that_keeps_still(page, size):
    page.resize(*size)
    with Preview(0, {}, Live(rate=1 / 600)) as preview:
        page.open(preview.url)
        header = page.each("header", "e.offsetHeight")
        preview.show(seen(plain(GREY, size=(640, 480)), CROWD[:3]))
        boxes = eventually(lambda: page.each(".label", "e.getBoundingClientRect().toJSON()"))
        assert page.each("header", "e.offsetHeight") == header
        assert page.each(".label", "getComputedStyle(e).fontSize") == ["13px"] * 3
    for a, b in itertools.combinations(boxes, 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        assert min(across, min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])) <= 0


def test_labels_in_a_video_are_apart_too(tmp_path):
    def ink(predictions):
        with closing(AnnotatedVideo(file := tmp_path / f"{len(predictions)}.avi", 10)) as video:
            video.show(seen(plain(GREY, size=(640, 480)), predictions))
        return np.sum(cv2.cvtColor(open_video(file).read()[1], cv2.COLOR_BGR2GRAY) < 70)

    assert ink(CROWD) == pytest.approx(4 * ink(CROWD[:1]), rel=0.1)


def test_the_picture_is_not_given_to_another_site():
    handshake = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    with Preview(0, {}, Live()) as preview:
        address = preview.url.split("/")[2]
        for headers, status in (
            ({"Origin": f"http://{address}"}, 101),
            ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 101),
            ({"Host": "example.test", "Origin": "http://example.test"}, 403),
            ({"Origin": "http://example.test"}, 403),
            ({"Origin": "http://127.0.0.1:9000"}, 403),
        ):
            with closing(http.client.HTTPConnection(address)) as connection:
                connection.request("GET", "/frames", headers=handshake | headers)
                assert connection.getresponse().status == status
