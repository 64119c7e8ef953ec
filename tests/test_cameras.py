"""Sources, and the camera command."""

import gc
import io
import itertools
import queue
import ssl
import struct
import subprocess
import time
from datetime import datetime
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from network_cameras import Camera, write_certificate
from samples import (
    BLUE,
    COLOUR_LABELS,
    GREEN,
    RED,
    SWARMLENS,
    eventually,
    failure,
    json_lines,
    plain,
    run,
)
from swarmlens.api.limits import MAX_IMAGE_BYTES
from swarmlens.cli.camera import size_of
from swarmlens.datasets import list_dataset
from swarmlens.errors import InvalidInputError, UnavailableError
from swarmlens.system.files import write_whole
from swarmlens.watch import CameraLoop, open_source
from swarmlens.watch.outputs.recorder import Recorder
from swarmlens.watch.sources.freshness import FreezeDetector, LagDetector, Renewals
from swarmlens.watch.sources.live import LiveSource, jpeg_capture
from swarmlens.watch.sources.motion_jpeg import MotionJpegCamera
from swarmlens.watch.sources.pace import Pace
from swarmlens.watch.sources.source import without_secrets
from swarmlens.watch.sources.web import Fetcher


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
def hurried(monkeypatch):
    """Faults are noticed and mended sooner. The door's test keeps the real times."""
    for name, seconds in {
        "freshness._MOST_SECONDS_UNCHANGED": 0.3,
        "live._SECONDS_BEFORE_REOPENING": 0.05,
        **{f"{name}.STALL_SECONDS": 1 for name in ("video", "motion_jpeg", "pi_camera")},
    }.items():
        monkeypatch.setattr(f"swarmlens.watch.sources.{name}", seconds)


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


def first_label(observations):
    return next(observations).verdict.predictions[0].label


def test_red_stays_red_through_every_source(red_source, colours):
    with open_source(red_source) as source:
        source.require_picture()
        assert first_label(iter(CameraLoop(source, colours))) == "no_mask"


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_stalled_stream_is_opened_again(scheme, colours, hurried):
    with Camera(scheme, RED) as camera, open_source(camera.url) as source:
        observations = iter(CameraLoop(source, colours))
        assert first_label(observations) == "no_mask"
        camera.stalled = camera.connections
        eventually(lambda: "stopped sending" in source.problem)
        camera.colour = GREEN
        eventually(lambda: first_label(observations) == "mask")
        assert camera.connections > camera.stalled


def test_a_stream_that_falls_behind_is_opened_again(hurried):
    with Camera("rtsp", RED) as camera, open_source(camera.url) as source:
        source.require_picture()
        camera.seconds_behind = 3
        eventually(lambda: "fallen behind" in source.problem)
        eventually(lambda: not source.problem)


def test_a_truncated_video_is_not_taken_for_a_whole_one(colours, tmp_path):
    video = write_video(tmp_path / "cut.mkv", [RED, GREEN, BLUE] * 150)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    with pytest.raises(InvalidInputError, match="is damaged"):
        CameraLoop(open_source(str(video)), colours).run()


def test_a_trimmed_video_is_whole_until_it_is_cut(tmp_path):
    video = write_video(tmp_path / "trimmed.mp4", [RED, GREEN, BLUE] * 120)
    data = bytearray(video.read_bytes())
    movie, edit, media = (data.rindex(box) for box in (b"mvhd", b"elst", b"mdhd"))
    movie_scale, media_scale = (struct.unpack_from(">I", data, at + 16)[0] for at in (movie, media))
    struct.pack_into(">II", data, edit + 12, 4 * movie_scale, 8 * media_scale)
    video.write_bytes(data)
    assert len(list(open_source(str(video)))) == 4 * 30

    # With its index first, as for the web, a cut file still opens.
    frames, index = data.index(b"mdat") - 4, data.rindex(b"moov") - 4
    table = data.rindex(b"stco") + 8
    for at in range(table + 4, table + 4 + 4 * struct.unpack_from(">I", data, table)[0], 4):
        struct.pack_into(">I", data, at, struct.unpack_from(">I", data, at)[0] + len(data) - index)
    data = data[:frames] + data[index:] + data[frames:index]
    video.write_bytes(data)
    assert len(list(open_source(str(video)))) == 4 * 30
    video.write_bytes(data[:-1000])
    with pytest.raises(InvalidInputError, match="is damaged"):
        list(open_source(str(video)))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_killed_command_leaves_a_readable_video(suffix, colour_server, tmp_path):
    out = tmp_path / f"out.{suffix}"
    with Camera("http", RED) as camera:
        arguments = ["camera", camera.url, "--server", colour_server.address, "--video", out]
        with psutil.Popen([*SWARMLENS, *arguments], stdout=subprocess.PIPE) as command:
            for _ in range(20):
                command.stdout.readline()
            command.kill()
    first = eventually(lambda: read_video(out))[0]
    assert first[40, 32].tolist() == pytest.approx(RED[::-1], abs=20)


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_frozen_camera_is_a_fault_until_its_picture_changes(scheme, hurried):
    with Camera(scheme, RED) as camera, open_source(camera.url) as source:
        source.require_picture()
        camera.is_frozen = True
        eventually(lambda: "frozen" in source.problem)
        before = camera.connections
        eventually(lambda: camera.connections > before + 1)
        assert source.problem
        camera.is_frozen = False
        eventually(lambda: not source.problem)


def test_a_still_scene_may_repeat_between_keyframes():
    repeats = FreezeDetector()
    for second in range(48):
        repeats.require_change(second // 12, second % 12 == 0, second)
    with pytest.raises(UnavailableError, match="frozen"):
        repeats.require_change(3, True, 48)


@pytest.mark.parametrize("states_time", [False, True])
def test_motion_jpeg_over_a_slow_link_is_a_fault(states_time, hurried):
    with Camera("http", RED) as camera:
        camera.states_time = states_time
        with open_source(camera.url) as source:
            source.require_picture()
            camera.is_link_slow = True
            eventually(lambda: "fallen behind" in source.problem)
            camera.is_link_slow = False
            eventually(lambda: not source.problem)


def test_a_link_that_rests_between_pictures_keeps_up_at_any_rate():
    for period in (1 / 30, 1 / 2):
        backlog = LagDetector("the stream")
        for number in range(100):
            backlog.require_pauses(number * period, (number + 0.6) * period)


def test_snapshots_take_a_password_and_one_that_is_cut_short_is_a_fault(colours, hurried):
    with Camera("http", RED) as camera:
        camera.gives_snapshots, camera.login = True, "admin:p@ss"
        with open_source(camera.url.replace("//", "//admin:p%40ss@"), fps=20) as source:
            observations = iter(CameraLoop(source, colours))
            assert [first_label(observations) for _ in range(3)] == ["no_mask"] * 3
            assert camera.connections >= 3
            camera.is_link_slow = True
            eventually(lambda: "stopped sending" in source.problem)
            camera.is_link_slow, camera.colour = False, GREEN
            eventually(lambda: first_label(observations) == "mask")


@pytest.mark.parametrize("trusted", ["certificate.pem", "authority.pem"])
def test_an_https_camera_is_refused_by_name_until_it_is_trusted(
    tmp_path, monkeypatch, hurried, trusted
):
    with Camera("http", RED) as camera:
        camera.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        camera.tls.load_cert_chain(*write_certificate(tmp_path))
        with open_source(camera.url.replace("http", "https")) as source:
            assert "SSL_CERT_FILE" in eventually(lambda: source.problem)
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / trusted))
            assert next(iter(source)).frame.image


def test_a_login_follows_a_redirect_to_https_but_none_away_from_it():
    def login_for(url, target):
        handlers = Fetcher(url)._opener.handlers
        passwords = next(handler.passwd for handler in handlers if hasattr(handler, "passwd"))
        return passwords.find_user_password("realm", target)

    assert login_for("http://me:pw@camera/a", "https://camera/a") == ("me", "pw")
    assert login_for("http://me:pw@camera/a", "https://other/a") == (None, None)
    assert login_for("https://me:pw@camera/a", "http://camera/a") == (None, None)


def test_a_snapshot_that_is_renewed_slowly_is_no_fault_and_no_new_frame(hurried):
    with Camera("http", RED) as camera:
        camera.gives_snapshots = camera.is_frozen = True
        with open_source(camera.url, fps=20) as source:
            shots, troubles = iter(source), []
            source.on_problem, first, began = troubles.append, next(shots), time.monotonic()
            eventually(lambda: camera.connections > 12)
            assert camera.connections < 3 + 20 * (time.monotonic() - began)
            camera.is_frozen = False
            assert (next(shots).frame.image != first.frame.image, troubles) == (True, [])
            next(shots), next(shots)
            camera.is_frozen = True
            eventually(lambda: "frozen" in source.problem)


def test_a_snapshot_is_overdue_after_three_of_its_usual_gaps():
    renewals = Renewals()
    news = [second for second in range(9, 41) if not renewals.is_early(second // 10, second)]
    assert news == [9, 10, 20, 30, 40]
    assert (renewals.is_early(4, 69), renewals.is_early(4, 71)) == (True, False)


def motion_jpegs(stream, sizes):
    """Reads a stream that arrives in pieces of these sizes, until it ends."""
    file, pieces, found = io.BytesIO(stream), itertools.cycle(sizes), []
    camera = MotionJpegCamera(Mock(read1=lambda most: file.read(next(pieces))), "the stream")
    with pytest.raises(UnavailableError):
        while True:
            found.append(camera.grab(0).encode())
    return found


@given(
    st.lists(st.integers(1, 40), min_size=1),
    st.sampled_from([b"\r\n", b"\n", b"", b"\0\0\r\n"]),
    st.sampled_from([b"", b"Content-Length: 0\r\n", b"content-length:0%(length)d\r\n"]),
    st.lists(st.sampled_from([b"\xff\xd8\xff", b"\xff\xd9", b"\xe1", b"Content-Length: 9"])),
)
def test_motion_jpeg_is_split_rightly_however_it_arrives(sizes, gap, header, noise):
    thumbnail = b"\xff\xd8\xff\xda.\xff\xd9\n"
    segment = b"\xff\xe1" + (len(thumbnail) + 2).to_bytes(2) + thumbnail
    jpegs = [b"\xff\xd8%b\xff\xda%d\xff\x00\xff\xd9" % (segment * (n % 2), n) for n in range(4)]
    parts = (b"--x\r\n" + header % {b"length": len(one)} + b"\r\n" + one + gap for one in jpegs)
    assert motion_jpegs(b"".join([*parts, *noise]), sizes)[:4] == jpegs


@given(
    st.sampled_from([5, 10, 25, 30]), st.sampled_from([0.5, 2, 5]), st.randoms(use_true_random=True)
)
def test_the_pace_keeps_its_rate_through_jitter(camera_rate, rate, random):
    pace = Pace(rate)
    times = [(n + random.uniform(0, 0.4)) / camera_rate for n in range(20 * camera_rate)]
    assert 20 * rate <= sum(map(pace.takes, times)) <= 20 * rate + 1


def test_a_webcam_is_asked_for_the_chosen_resolution(monkeypatch, tmp_path):
    video, real, asked = str(write_video(tmp_path / "in.mp4", [RED] * 300)), cv2.VideoCapture, {}

    class Webcam:
        set = staticmethod(asked.__setitem__)

        def __init__(self, *_):
            self.capture = real(video)

        def __getattr__(self, name):
            return getattr(self.capture, name)

    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    with open_source("0", resolution=(1280, 720)) as source:
        next(iter(source))
    assert (asked[cv2.CAP_PROP_FRAME_WIDTH], asked[cv2.CAP_PROP_FRAME_HEIGHT]) == (1280, 720)
    with pytest.raises(InvalidInputError, match="only a webcam"):
        open_source(video, resolution=size_of("1280x720"))


def test_motion_jpeg_needs_no_lengths_and_takes_a_password(colours):
    with Camera("http", RED) as camera:
        camera.states_length, camera.login = False, "admin:p@ss"
        with open_source(camera.url.replace("//", "//admin:p%40ss@")) as source:
            observations = iter(CameraLoop(source, colours))
            assert [first_label(observations) for _ in range(3)] == ["no_mask"] * 3
        with open_source(camera.url.replace("//", "//admin:wrong@")) as source:
            eventually(lambda: "check its address and password" in source.problem)


@pytest.mark.parametrize("platform", ["darwin", "linux"])
def test_a_webcam_that_fails_at_first_is_tried_again(platform, monkeypatch, tmp_path, hurried):
    video, real = str(write_video(tmp_path / "in.mp4", [RED] * 1000)), cv2.VideoCapture
    refusals = [real(), real()]
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: refusals.pop() if refusals else real(video))
    monkeypatch.setattr("sys.platform", platform)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with open_source("0") as source:
        source.require_picture()


def test_a_camera_outlives_an_error_in_on_problem(pi_camera, hurried):
    told = []

    def on_problem(problem):
        told.append(problem)
        raise BrokenPipeError

    with open_source("picamera:1") as source:
        source.on_problem = on_problem
        eventually(lambda: len(told) > 1)


def test_a_stalled_pi_camera_is_opened_again(pi_camera, hurried):
    with open_source("picamera") as source:
        eventually(lambda: "check its cable" in source.problem)
        write_whole(pi_camera, plain(BLUE))
        assert next(iter(source)).frame.image.startswith(plain(BLUE))


def test_an_oversized_file_in_a_folder_fails_alone(tmp_path, colours):
    with (tmp_path / "1.jpg").open("wb") as file:
        file.truncate(MAX_IMAGE_BYTES + 1)
    (tmp_path / "2.jpg").write_bytes(plain(RED))
    observations = iter(CameraLoop(open_source(str(tmp_path)), colours))
    assert "over the limit" in str(next(observations).verdict.error)
    assert first_label(observations) == "no_mask"


def test_a_missing_pi_camera_is_named(pi_camera, hurried):
    with (
        open_source("picamera:1") as source,
        pytest.raises(UnavailableError, match="Pi camera 1 was not found"),
    ):
        source.require_picture()


def test_a_busy_pi_camera_is_named_and_leaks_no_pipe(pi_camera):
    from swarmlens.watch.sources.pi_camera import PiCamera

    pi_camera.with_name("busy").touch()
    before = psutil.Process().num_fds()
    for _ in range(50):
        with pytest.raises(UnavailableError, match="another program"):
            PiCamera(0, (640, 480))
    gc.collect()
    assert psutil.Process().num_fds() < before + 25


def test_a_live_source_hands_over_only_its_newest_frame():
    pictures, asked = queue.Queue(), queue.Queue()

    class Device:
        def grab(self, due):
            asked.put(True)
            picture = pictures.get()
            return jpeg_capture(picture)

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
    began = time.time()
    lines = json_lines("camera", video, "--server", colour_server.address, "--video", out)
    assert began < datetime.fromisoformat(lines[0]["time"]).timestamp() < time.time()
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
        with pytest.raises(InvalidInputError, match="cannot be a label"):
            Recorder(data, label)
    assert "go together" in failure("camera", video, "--save", data)


def test_a_source_that_does_not_open_is_named_without_its_password(tmp_path):
    (tmp_path / "notes.txt").write_text("no video")
    for name, fault in (
        (tmp_path / "notes.txt", "not a video"),
        (tmp_path / "nothing.mp4", "does not exist"),
        ("admin:hunter2@camera/stream", "^camera does not exist"),
    ):
        with pytest.raises(InvalidInputError, match=fault):
            open_source(str(name))
    with Camera("http", RED) as camera:
        url = camera.url.replace("http://", "rtsp://admin:hunter2@") + "?key=hunter2"
    done = run("camera", url)
    assert "does not open" in done.stderr
    assert "hunter2" not in done.stderr + done.stdout
    for secret in ("u:p/w@host/x", "u:p@w@host:1/x", "host/x?pw=p@w"):
        assert without_secrets(f"rtsp://{secret}") in ("…", "host:1")
