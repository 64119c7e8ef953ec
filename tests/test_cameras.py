"""Sources, and the camera command."""

import queue
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from network_cameras import Camera
from samples import BLUE, COLOUR_LABELS, GREEN, RED, eventually, failure, json_lines, plain, run
from swarmlens.cameras import open_source
from swarmlens.cameras.feed import Feed
from swarmlens.cameras.live import LiveSource
from swarmlens.cameras.source import without_secrets
from swarmlens.errors import UnavailableError
from swarmlens.files import write_whole
from swarmlens.limits import MAX_IMAGE_BYTES
from swarmlens.listing import list_dataset


def write_video(file, colours):
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), 30, (64, 48))
    for colour in colours:
        writer.write(np.full((48, 64, 3), colour[::-1], np.uint8))
    writer.release()
    return file


def read_video(file):
    capture = cv2.VideoCapture(str(file))
    frames = []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames


@pytest.fixture
def pi_camera(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "hardware")
    monkeypatch.setenv("FAKE_PI_CAMERA", str(tmp_path / "picture.jpg"))
    return tmp_path / "picture.jpg"


@pytest.fixture(params=["folder", "video", "webcam", "http", "rtsp", "picamera"])
def red_source(request, tmp_path, monkeypatch, pi_camera):
    if request.param in ("http", "rtsp"):
        with Camera(request.param, RED) as camera:
            yield camera.url
        return
    pi_camera.write_bytes(plain(RED))
    video = str(write_video(tmp_path / "a: b.mp4", [RED] * 300))
    if request.param == "webcam":
        real = cv2.VideoCapture
        monkeypatch.setattr(cv2, "VideoCapture", lambda index, backend: real({0: video}[index]))
    yield {"folder": str(tmp_path), "video": video, "webcam": "0", "picamera": "picamera"}[
        request.param
    ]


def first_label(sightings):
    return next(sightings).verdict.predictions[0].label


def test_red_stays_red_through_every_source(red_source, colours):
    with open_source(red_source) as source:
        source.require_picture()
        assert first_label(Feed(colours, source, live=source.live).sightings()) == "no_mask"


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_stalled_stream_is_opened_again(scheme, colours):
    with Camera(scheme, RED) as camera, open_source(camera.url) as source:
        sightings = Feed(colours, source, live=True).sightings()
        assert first_label(sightings) == "no_mask"
        camera.stalled = camera.connections
        eventually(lambda: "stopped sending" in source.problem)
        camera.colour = GREEN
        eventually(lambda: first_label(sightings) == "mask")
        assert camera.connections > camera.stalled


def test_a_stream_that_falls_behind_is_opened_again():
    with Camera("rtsp", RED) as camera, open_source(camera.url) as source:
        source.require_picture()
        camera.seconds_behind = 3
        eventually(lambda: "fallen behind" in source.problem)
        eventually(lambda: not source.problem)


def test_a_truncated_video_is_not_taken_for_a_whole_one(colour_server, tmp_path):
    video = write_video(tmp_path / "cut.mkv", [RED, GREEN, BLUE] * 300)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert "is damaged" in failure("camera", video, "--server", colour_server.address)


def test_a_stalled_pi_camera_is_opened_again(pi_camera):
    with open_source("picamera") as source:
        eventually(lambda: "check its cable" in source.problem)
        write_whole(pi_camera, plain(BLUE))
        assert next(iter(source)).frame.image == plain(BLUE)


def test_an_oversized_file_in_a_folder_fails_alone(tmp_path, colours):
    with (tmp_path / "1.jpg").open("wb") as file:
        file.truncate(MAX_IMAGE_BYTES + 1)
    (tmp_path / "2.jpg").write_bytes(plain(RED))
    sightings = Feed(colours, open_source(str(tmp_path)), live=False).sightings()
    assert "over the limit" in str(next(sightings).verdict.error)
    assert first_label(sightings) == "no_mask"


def test_a_missing_pi_camera_is_named(pi_camera):
    with (
        open_source("picamera:1") as source,
        pytest.raises(UnavailableError, match="Pi camera 1 was not found"),
    ):
        source.require_picture()


def test_a_live_source_hands_over_only_its_newest_frame():
    pictures, asked = queue.Queue(), queue.Queue()

    class Device:
        def grab(self):
            asked.put(True)
            picture = pictures.get()
            return lambda: picture

        def close(self):
            pass

    with LiveSource(Device) as source:
        for number in range(5):
            pictures.put(b"%d" % number)
        for _ in range(6):
            asked.get()
        frame = next(iter(source)).frame
        source._closed.set()
        pictures.put(b"")
    assert (frame.id, frame.image, frame.live) == (4, b"4", True)
    assert frame.capture_time <= time.monotonic()


def test_a_video_keeps_every_frame_and_can_be_annotated(colour_server, tmp_path):
    video = write_video(tmp_path / "in.mp4", [RED, GREEN, BLUE] * 20)
    out = tmp_path / "out.mp4"
    lines = json_lines("camera", video, "--server", colour_server.address, "--video", out)
    assert [line["frame"] for line in lines] == list(range(60))
    assert tuple(line["predictions"][0]["label"] for line in lines) == COLOUR_LABELS * 20
    assert min(lines[-1]["fps"], lines[-1]["latency_ms"]) > 0
    frames = read_video(out)
    assert len(frames) == 60
    assert frames[0][:20].std(axis=(0, 1)).max() > 20 > frames[0][35:].std(axis=(0, 1)).max()
    assert "exists" in failure("camera", video, "--server", colour_server.address, "--video", video)


def test_a_real_recording_shows_its_face_throughout(face_server, real_data):
    lines = json_lines("camera", real_data("no_mask.mkv"), "--server", face_server.address)
    assert [len(line["predictions"]) for line in lines] == [1] * 51


def test_a_folder_is_played_in_order_of_number(colour_server, tmp_path):
    for name, image in {"f10.jpg": plain(GREEN), "f2.jpg": b"bad", "f1.jpg": plain(RED)}.items():
        (tmp_path / name).write_bytes(image)
    done = run("camera", tmp_path, "--server", colour_server.address)
    red, bad, green = done.stdout.splitlines()
    assert ("no_mask" in red, "error: not a JPEG" in bad, " mask" in green) == (True,) * 3
    assert "3 frames" in done.stderr
    assert (done.returncode, "1 of the frames had an error" in done.stderr) == (1, True)


def test_recordings_become_a_dataset_without_any_server(tmp_path):
    video, data = write_video(tmp_path / "in.mp4", [RED] * 4), tmp_path / "data"
    (data / "old").mkdir(parents=True)
    (data / "old/1.jpg").write_bytes(plain(BLUE))
    for label in ("mask", "mask", "no mask"):
        run("camera", video, "--save", data, "--label", label, check=True)
    images = list_dataset(data)
    assert [image.record.label for image in images] == ["old"] + ["mask"] * 8 + ["no mask"] * 4
    assert len({image.record.group for image in images[1:]}) == 3
    assert all(image.read() for image in images)
    for label in ("../up", "=1+1", ""):
        assert "cannot be a label" in failure("camera", video, "--save", data, "--label", label)
    assert "go together" in failure("camera", video, "--save", data)


def test_a_source_that_does_not_open_is_named_without_its_password(tmp_path):
    (tmp_path / "notes.txt").write_text("no video")
    assert "not a video" in failure("camera", tmp_path / "notes.txt")
    assert "does not exist" in failure("camera", tmp_path / "nothing.mp4")
    with Camera("http", RED) as camera:
        url = camera.url.replace("http://", "rtsp://admin:hunter2@") + "?key=hunter2"
    done = run("camera", url)
    assert "does not open" in done.stderr
    assert "hunter2" not in done.stderr + done.stdout
    for secret in ("u:p/w@host/x", "u:p@w@host:1/x", "host/x?pw=p@w"):
        assert without_secrets(f"rtsp://{secret}") in ("…", "host:1")
    assert "hunter2" not in failure("camera", "admin:hunter2@camera/stream")
