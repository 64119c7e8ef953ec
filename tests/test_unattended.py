"""`swarmlens run`, from real cameras through a real server to its outputs."""

import json
import re
import socket
import ssl
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import Mock
from urllib.request import urlopen

import numpy as np
import psutil
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from network_cameras import Camera, write_certificate
from real_servers import MEDIAMTX, H264Camera, Run, free_port
from samples import (
    BLUE,
    COLOUR_LABELS,
    GREEN,
    GREY,
    RED,
    colour_graph,
    encoded,
    eventually,
    failure,
    json_lines,
    scene,
    write_colour_model,
)
from swarmlens import Verdict
from swarmlens.api.records import CropRule, Model
from swarmlens.watch import Observation, Outputs
from swarmlens.watch.events import Event
from swarmlens.watch.sources.live import Capture, jpeg_capture
from swarmlens.watch.sources.video import jpeg_of
from swarmlens.watch.unattended import settings
from swarmlens.watch.unattended.camera import Picture
from swarmlens.watch.unattended.outputs.keeper import Keeper
from swarmlens.watch.unattended.outputs.webhook import Webhook
from swarmlens.watch.unattended.region_feed import RegionFeed
from swarmlens.watch.unattended.regions import decoded, model_input
from swarmlens_core import pictures
from swarmlens_core.locators import Locator
from swarmlens_core.model_file import with_metadata
from swarmlens_inference import LocalModel

RIGHT_HALF = (0.5, 0, 0.5, 1)


def halves(left, right):
    """The right half is plain, as a shut door is."""
    pixels = np.empty((96, 128, 3), np.uint8)
    pixels[:, :64], pixels[:, 64:] = left, right
    pixels[:, 16:24] //= 2
    return pixels


def write_region_model(file, region):
    model = Model(2, COLOUR_LABELS, CropRule(16, 16, region=region), (0.8,) * 3)
    file.write_bytes(with_metadata(colour_graph(), model))
    return model


def shot_of(feed, image, taken):
    return feed.shot_of(Picture(decoded(image), jpeg_capture(image), 0, taken))


class Receiver(ThreadingHTTPServer):
    """Answers with each of `statuses` in turn, and then with 200."""

    def __init__(self, *statuses, port=0, tls=None):
        self.requests, answers = [], iter(statuses)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(this):
                event = json.loads(this.rfile.read(int(this.headers["Content-Length"])))
                self.requests.append((this.path, this.headers, event))
                this.send_response(next(answers, 200))
                this.send_header("Location", "/elsewhere")
                this.end_headers()

        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/hook"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


def metrics_of(run):
    with urlopen(re.search(r"http\S+", run.hear("metrics at"))[0]) as answer:
        families = text_string_to_metric_families(answer.read().decode())
    return {(s.name, *sorted(s.labels.values())): s.value for one in families for s in one.samples}


def test_two_views_of_a_camera_reach_every_output_despite_a_dead_one(tmp_path):
    write_colour_model(tmp_path / "plain.onnx")
    write_region_model(tmp_path / "right.onnx", RIGHT_HALF)
    with (
        Camera("http", RED) as camera,
        Receiver() as receiver,
        socket.create_server(("127.0.0.1", 0)) as mute,
    ):
        camera.picture, camera.gives_snapshots = halves(RED, GREEN), True
        (file := tmp_path / "cameras.toml").write_text(f"""
            metrics.port = 0
            webhooks = [{{url = "http://127.0.0.1:{mute.getsockname()[1]}", timeout = 600}},
                        {{url = "{receiver.url}"}}]
            [cameras.yard]
            source = "{camera.url}"
            fps = 20
            views.left = {{model = "plain.onnx", region = [0, 0, 0.5, 1], keep = "data/.review"}}
            views.right.model = "right.onnx"
        """)
        with Run(file) as run:
            run.wait_for(left="no_mask", right="mask")
            camera.picture = halves(BLUE, GREEN)
            change = run.wait_for(left="incorrect_mask")["left"]
            assert (change["camera"], change["old"]) == ("yard", "no_mask")
            assert change["confidence"] > 0.9

            def kept(count):
                files = sorted(tmp_path.glob("data/.review/[!.]*"))
                return len(files) >= count and files

            camera.picture = halves(GREY, GREEN)
            run.wait_for(left="unknown")
            files = eventually(lambda: kept(3))  # These show two changes, and then a doubt.
            assert re.fullmatch(r"[\d-]+_yard_left\.jpg", files[0].name)
            assert Image.open(files[0]).size == (128, 96)
            colours = [Image.open(file).getpixel((40, 50)) for file in files]
            np.testing.assert_allclose(colours, [RED, BLUE, GREY], atol=5)

            counts = metrics_of(run)
            assert counts["swarmlens_view_state", "left", "unknown", "yard"] == 1
            assert counts["swarmlens_events_total", "change", "left", "no_mask", "yard"] == 1
            sent, spared = (
                counts["swarmlens_view_frames_total", *sorted((outcome, "right", "yard"))]
                for outcome in ("classified", "unchanged")
            )
            assert sent < spared

            # A new model is asked about a region that has not changed.
            write_colour_model(tmp_path / "right.onnx", labels=("a", "b", "c"), threshold=0.1)
            run.wait_for(right="b")
            camera.picture = np.full((96, 128, 3), 9, np.uint8)
            assert (
                "covered" in run.wait_for(left="unavailable", right="unavailable")["left"]["reason"]
            )
            run.until(lambda: [event for *_, event in receiver.requests] == run.events)
            assert json_lines("events", "--home", tmp_path) == run.events


def test_a_real_rtsp_camera_through_the_loss_of_everything(tmp_path, require):
    require(MEDIAMTX, "mediamtx")
    write_colour_model(tmp_path / "gate.onnx")
    with H264Camera(tmp_path, RED, keyframe_seconds=0.3, login=("admin", "hunter2@#")) as camera:
        url = camera.url.replace("//", "//admin:${WORD}@")
        (file := tmp_path / "cameras.toml").write_text(
            f'[cameras.gate]\nsource = "{url}/camera"\n'
            '[cameras.gate.views.gate]\nmodel = "gate.onnx"'
        )
        with Run(file, WORD="hunter2@#") as run:
            run.wait_for(gate="no_mask")
            camera.kill()
            assert "the stream 127.0.0.1" in run.wait_for(gate="unavailable")["gate"]["reason"]
            camera.colour = GREEN
            camera.start()
            run.wait_for(gate="mask")

            (server,) = run.process.children()
            server.suspend()
            assert "server is silent" in run.wait_for(gate="unavailable")["gate"]["reason"]
            server.kill()
            run.wait_for(gate="mask")

            (server,) = run.process.children()
            eventually(lambda: json_lines("events", "--home", tmp_path) == run.events)
            run.kill()
            eventually(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
    with Run(file, WORD="hunter2") as again:
        again.hear("does not open")
    *logged, last = json_lines("events", "--home", tmp_path)
    assert (logged, last["old"], last["new"]) == (run.events, "mask", "unavailable")
    assert "hunter" not in str((run.said, again.said, logged))


def test_pins_follow_the_state_and_are_safe_on_a_fault_and_at_the_end(tmp_path, colour_server):
    bare_pi = (Path(__file__).parent / "hardware/bare_pi.py").read_text()
    with_opencv = [sys.executable, "-c", re.sub(r"sys\.modules.*", "", bare_pi)]
    with Camera("http", GREEN) as camera:
        (file := tmp_path / "cameras.toml").write_text(f"""
            server = "{colour_server.address}"
            cameras.door.source = "{camera.url}"
            [cameras.door.views.mask]
            model = "colours.onnx"
            pins = [{{gpio = 17, on = "mask"}}, {{gpio = 22, on = ["unavailable"]}},
                    {{gpio = 4, on = "mask", active_low = true}}]
        """)
        with Run(file, with_opencv) as run:

            def high_pins():
                return [line.split()[1:] for line in run.said if line.startswith("leds:")]

            run.until(lambda: high_pins()[-1:] == [["17"]])
            assert "another `swarmlens run`" in failure("run", file, "--home", tmp_path)
            camera.picture = np.zeros((48, 64, 3), np.uint8)
            run.until(lambda: high_pins()[-1] == ["22", "4"])
            camera.picture = None
            run.until(lambda: high_pins()[-1] == ["17"])
            assert run.stop() == 0
    assert high_pins()[-1] == ["4"]
    assert not any({"17", "22"} <= set(pins) for pins in high_pins())


def test_each_face_of_a_recording_is_one_visit_and_none_is_stored(
    tmp_path, portraits, detector_file
):
    write_colour_model(tmp_path / "faces.onnx", faces=True, threshold=0.1)
    (frames := tmp_path / "frames").mkdir()
    for n in range(24):
        first, second = (portraits[0], 10 + 8 * n, 20, 200), (portraits[1], 450, 280, 150)
        people = [first] * (n not in (9, 10)) + [second] * (n >= 12)
        (frames / f"{n}.jpg").write_bytes(scene(people or [(portraits[2], 0, -470, 640)]))
    (file := tmp_path / "cameras.toml").write_text(
        '[cameras.door]\nsource = "frames"\nfps = 10\nviews.masks.model = "faces.onnx"'
    )
    events = json_lines("run", file, "--home", tmp_path / "home")
    assert [event["new"] for event in events if event["kind"] == "visit"] == ["no_mask"] * 2
    assert events[-1]["reason"] == "the recording has ended"
    assert sum(one.stat().st_size for one in (tmp_path / "home").rglob("*.*")) < 20_000


def test_a_cut_region_gets_the_answer_of_the_whole_frame(tmp_path):
    model = write_region_model(tmp_path / "m.onnx", region := (0.31, 0.22, 0.17, 0.4))
    pixels = np.random.default_rng(0).integers(0, 256, (9, 16, 3), np.uint8)
    frame = encoded(Image.fromarray(pixels).resize((333, 187)), quality=95)
    feed = RegionFeed(model, region)
    feed.put(shot_of(feed, frame, 0))
    served = LocalModel(tmp_path / "m.onnx")
    (cut,) = served.classify(next(iter(feed)).frame.image, cropped=True)
    assert cut.probabilities == served.classify(frame)[0].probabilities


@given(
    st.tuples(*[st.floats(0, 0.95)] * 4),
    st.sampled_from([(187, 333), (240, 320)]),
    st.sampled_from([8, 30, 100]),
    st.sampled_from(["decoded", "JPEG", "PNG"]),
)
def test_any_region_of_any_frame_is_cut_exactly_as_in_training(shares, shape, side, kind):
    x, y, across, down = shares
    region, rule = (x, y, (1 - x) * (1 - across), (1 - y) * (1 - down)), CropRule(side, side + 2)
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    if kind == "decoded":
        capture = Capture(lambda: jpeg_of(pixels), 0, pixels=pixels)
    else:
        capture = jpeg_capture(encoded(pixels, kind))
        pixels = decoded(capture.encode())
    whole, locator = pictures.Picture(capture.encode()), Locator(region=region)
    expected = locator.crop(whole, rule, *locator.find(whole))
    np.testing.assert_array_equal(model_input(capture, pixels, region, rule)[..., ::-1], expected)


def test_noise_and_the_rest_of_the_picture_are_no_change_but_a_small_lamp_and_dusk_are(tmp_path):
    feed, rng = (
        RegionFeed(write_region_model(tmp_path / "m", ()), RIGHT_HALF),
        np.random.default_rng(0),
    )

    def shot(left=100, right=100, lamp=False, taken=1):
        pixels = rng.normal(0, 4, (480, 640, 3)) + np.repeat([left, right], 320)[:, None]
        pixels[200:206, 400:406] += np.multiply(lamp, (120, -60, 0))
        return shot_of(feed, encoded(pixels.astype(np.uint8)), taken)

    feed.note(shot(taken=0), verdict := Verdict(0))
    assert feed.known_verdict(shot()) is feed.known_verdict(shot(left=200)) is verdict
    assert not any(map(feed.known_verdict, (shot(lamp=True), shot(right=90), shot(taken=61))))


def test_kept_frames_are_few_and_varied_and_spare_other_files(tmp_path):
    feed = RegionFeed(write_region_model(tmp_path / "m", ()), ())
    (folder := tmp_path / "kept").mkdir()
    others = [folder / "mine.jpg", folder / "20270101-120000-000_yard_other.jpg"]
    for file in others:
        file.write_bytes(encoded(halves(RED, RED)))

    def show(keeper, first_second, colours):
        for second, colour in enumerate(colours, first_second):
            keeper.show(Observation(shot_of(feed, encoded(halves(colour, colour)), second), None))
        own = sorted(folder.glob("*_gate.jpg"))
        return own, [Image.open(file).getpixel((100, 50)) for file in own]

    assert len(show(Keeper(folder, "yard", "gate", 3), 0, [RED, RED, BLUE, RED])[0]) == 2
    restarted = Keeper(folder, "yard", "gate", 3)
    own, colours = show(restarted, 10, [(level,) * 3 for level in range(100, 160, 10)])
    np.testing.assert_allclose(colours, [RED, BLUE, (150,) * 3], atol=3)
    own[0].unlink()
    assert show(restarted, 20, [RED])[0] == own[1:]
    assert all(file.exists() for file in others)


def test_a_webhook_waits_for_an_absent_receiver_but_not_for_one_that_chokes(monkeypatch):
    pauses, port = [], free_port()
    with ExitStack() as stack:

        def pause(seconds):
            pauses.append(seconds)
            if len(pauses) == 20:
                pause.receiver = stack.enter_context(Receiver(*[500] * 8, port=port))

        monkeypatch.setattr("swarmlens.watch.unattended.outputs.webhook.time", Mock(sleep=pause))
        webhook = Webhook(settings.Webhook(url=f"http://127.0.0.1:{port}"), 1)
        for new in "ab":
            webhook.tell(Event(0, "yard", "gate", "change", "x", new))
    assert "".join(event["new"] for *_, event in pause.receiver.requests) == "a" * 8 + "b"
    assert (webhook.undelivered, max(pauses)) == (1, 30)


def test_a_webhook_is_posted_once_its_authority_is_trusted(tmp_path, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*write_certificate(tmp_path))
    (trusted := tmp_path / "trusted.pem").touch()
    monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
    pauses = []

    def pause(seconds):
        pauses.append(seconds)
        assert (receiver.requests, len(pauses) < 5) == ([], True)
        trusted.write_bytes((tmp_path / "authority.pem").read_bytes())

    monkeypatch.setattr("swarmlens.watch.unattended.outputs.webhook.time", Mock(sleep=pause))
    with Receiver(tls=tls) as receiver:
        Webhook(settings.Webhook(url=receiver.url), 1).tell(Event(0, "a", "b", "change", "c", "d"))
    assert (len(receiver.requests), bool(pauses)) == (1, True)


def test_a_webhook_tries_again_follows_no_redirect_and_counts_what_it_gives_up():
    events = [Event(0, camera, "gate", "change", "a", "b") for camera in "aaba"]
    with Receiver(503, 200, 302) as receiver:
        url, headers = receiver.url.replace("//", "//me:p%40ss@"), {"X-Key": "secret"}
        webhook = Webhook(settings.Webhook(url=url, headers=headers, cameras=["a"]), 1)
        with Outputs(webhook) as outputs:
            for event in events:
                outputs.send(event, live=False)
    assert [event["id"] for *_, event in receiver.requests] == [events[n].id for n in (0, 0, 1, 3)]
    assert {
        (path, sent["X-Key"], sent["Authorization"]) for path, sent, _ in receiver.requests
    } == {("/hook", "secret", "Basic bWU6cEBzcw==")}
    assert outputs.lost == {webhook: 1}
