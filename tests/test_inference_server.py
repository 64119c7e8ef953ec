"""A real inference server, through the SDK."""

import itertools
import queue
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from PIL import Image

from network_cameras import view
from quick_registry import HURRIED
from samples import (
    BLUE,
    COLOUR_LABELS,
    GREEN,
    GREY,
    RED,
    colour_graph,
    encoded,
    eventually,
    plain,
    scene,
    write_colour_model,
)
from swarmlens import Frame, InferenceClient, errors
from swarmlens.launch import ServerProcess
from swarmlens.system.files import write_whole
from swarmlens_inference.registry import Registry

IMAGES = [plain(colour) for colour in (RED, GREEN, BLUE)]
# Small on the wire, and long to decode.
SLOW = plain(RED, "PNG", (4000, 4000))


def labels(verdicts):
    return [verdict.predictions[0].label if not verdict.error else None for verdict in verdicts]


def test_sure_means_a_confidence_of_eight_tenths(colours):
    (sure,), (unsure,) = (colours.classify(plain((100, g, 100), "PNG")) for g in (143, 140))
    assert unsure.confidence < 0.8 < sure.confidence
    assert (sure.label, sure.sure, unsure.label, unsure.sure) == ("mask", True, "mask", False)


def test_a_bad_image_spoils_no_other_in_a_batch(colours):
    verdicts = list(colours.classify_many([*IMAGES, b"broken"] * 60))
    assert [verdict.frame for verdict in verdicts] == list(range(240))
    assert labels(verdicts) == [*COLOUR_LABELS, None] * 60
    with pytest.raises(errors.InvalidInputError, match="not a JPEG"):
        colours.classify(b"broken")


def test_an_image_too_large_for_the_memory_fails_alone(colours):
    huge, large = (encoded(Image.new("1", (side, side)), "PNG") for side in (14_000, 3000))
    images = [huge, large, plain(GREEN)]
    frames = (Frame(number, image, number) for number, image in enumerate(images))
    for refused, *others in (colours.classify_many(images), colours.stream(frames)):
        assert isinstance(refused.error, errors.OverloadedError)
        assert "not enough memory" in str(refused.error)
        assert [verdict.width for verdict in others] == [3000, 64]


def test_a_covered_lens_is_blank_and_a_dim_empty_place_is_not(colours, face_server):
    down, across = np.mgrid[-1:1:480j, -1:1:640j]
    glow = np.exp(-(down**2) - across**2)[..., None]
    noise = np.random.default_rng(0).normal(0, 8, (480, 640, 3))
    clock, doorway = np.full_like(noise, 10), np.full_like(noise, 45)
    clock[10:40, 20:300:3], doorway[60:, 200:440] = 255, 20
    scenes = (10, glow * (220, 40, 20), glow * 240, clock, doorway)
    images = [*(encoded((s + noise).clip(0, 255).astype(np.uint8)) for s in scenes), view(GREEN)]
    with InferenceClient(face_server.address) as faces:
        for client in (colours, faces):
            verdicts = client.stream(Frame(n, image, n) for n, image in enumerate(images))
            assert [verdict.blank for verdict in verdicts] == [True] * 4 + [False] * 2
    # Pictures of one batch are judged together, and none may spill into its neighbour.
    mixed = [plain(RED), view(GREEN), b"broken", plain(BLUE), plain(GREEN), view(RED)]
    blanks = [verdict.blank for verdict in colours.classify_many(mixed)]
    assert blanks == [True, False, False, True, True, False]


def test_the_log_names_each_bad_file_steers_no_terminal_and_omits_padded_jpegs(tmp_path):
    (tmp_path / "foreign.onnx").write_bytes(colour_graph())
    (tmp_path / "cut.onnx").write_bytes(colour_graph()[:-40])
    write_colour_model(tmp_path / "newer.onnx", format_version=99)
    with pytest.raises(errors.UnavailableError, match=r"cut\.onnx.*not a whole"):
        ServerProcess("inference", tmp_path / "cut.onnx")
    write_colour_model(tmp_path / "m\x1b[2J.onnx", labels=("\x1b]0;a\x07", "b\nforged", "c\x9b"))
    padded = plain(GREEN).replace(b"\xff\xda", b"\0\0\0\xff\xda", 1)
    with ServerProcess("inference", tmp_path) as server, InferenceClient(server.address) as client:
        assert client.classify(padded)[0].label == "b\nforged"
    eventually(lambda: server.process.stderr.closed)
    serving, _, foreign, newer, last = server.log
    assert serving.endswith(r"serving m\x1b[2J: \x1b]0;a\x07, b\nforged, c\x9b" + "\n")
    assert re.search("foreign.onnx.*did not make it", foreign)
    assert re.search("newer.onnx.*format 99", newer)
    assert "listening on" in last


def test_a_stream_answers_in_order_and_outlives_bad_frames(colours):
    # The large frame takes far longer than the ones after it.
    images = [plain(RED, "PNG", (1500, 1500)), IMAGES[1], b"", IMAGES[2], IMAGES[0][:-200]] * 8
    frames = [Frame(100 + n, image, n / 30) for n, image in enumerate(images)]
    verdicts = list(colours.stream(frames, in_flight=20))
    assert [verdict.frame for verdict in verdicts] == [frame.id for frame in frames]
    assert labels(verdicts) == ["no_mask", "mask", None, "incorrect_mask", None] * 8


def test_an_error_in_the_frame_source_reaches_the_caller(colours):
    def frames():
        yield Frame(0, IMAGES[0])
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        list(colours.stream(frames()))


def test_every_face_is_found_unless_the_image_is_a_crop(face_server, portraits):
    image = scene(
        [(portraits[0], 20, 40, 120), (portraits[1], 300, 100, 260), (portraits[2], -25, 300, 150)]
    )
    with InferenceClient(face_server.address) as client:
        boxes = [prediction.box for prediction in client.classify(image)]
        assert client.classify(plain(GREY)) == ()
        assert [p.box for p in client.classify(image, cropped=True)] == [None]
    assert [(x // 320, y // 240) for x, y, *_ in boxes] == [(1, 0), (0, 1), (0, 0)]
    assert min(min(box) for box in boxes) >= 0


def test_without_the_detector_crops_still_work(tmp_path):
    model = write_colour_model(tmp_path / "m.onnx", faces=True)
    with (
        ServerProcess("inference", model, "--face-detector", tmp_path / "none.onnx") as server,
        InferenceClient(server.address) as client,
    ):
        assert client.classify(IMAGES[1], cropped=True)[0].label == "mask"
        with pytest.raises(errors.NotReadyError, match="face detector"):
            client.classify(IMAGES[1])


def test_models_are_swapped_under_load_and_a_broken_one_is_not(tmp_path):
    write_colour_model(tmp_path / "door.onnx")
    with (
        ServerProcess("inference", tmp_path, env=HURRIED) as server,
        InferenceClient(server.address) as client,
    ):
        verdicts = client.stream(Frame(n, IMAGES[0]) for n in itertools.count())

        def seen_until(condition):
            return set(
                labels(itertools.takewhile(lambda verdict: not condition(verdict), verdicts))
            )

        assert labels([next(verdicts)]) == ["no_mask"]
        write_colour_model(tmp_path / "door.onnx", labels=("r", "g", "b"))
        assert seen_until(lambda verdict: labels([verdict]) == ["r"]) <= {"no_mask"}

        (tmp_path / "door.onnx").write_bytes(b"half a file")
        write_colour_model(tmp_path / "yard.onnx", labels=("x", "y", "z"))
        assert seen_until(lambda _: len(client.list_models()) == 2) <= {"r"}
        assert set(labels(itertools.islice(verdicts, 20))) == {"r"}
        verdicts.close()
        eventually(lambda: any("door.onnx cannot be served" in line for line in list(server.log)))

        with pytest.raises(errors.InvalidInputError, match="door, yard"):
            client.classify(IMAGES[0])
        with InferenceClient(server.address, model="yard") as yard:
            assert yard.classify(IMAGES[0])[0].label == "x"
            (tmp_path / "yard.onnx").unlink()
            eventually(lambda: len(client.list_models()) == 1)
            with pytest.raises(errors.NotFoundError, match="choose from door"):
                yard.get_model()


def test_a_folder_that_cannot_be_listed_keeps_its_models_but_a_deleted_one_does_not(
    tmp_path, monkeypatch
):
    (folder := tmp_path / "models").mkdir()
    write_colour_model(folder / "door.ONNX")
    monkeypatch.setattr("swarmlens_inference.registry._SECONDS_UNTIL_GONE", 0)
    registry = Registry(folder, None, "CPUExecutionProvider")
    folder.rename(tmp_path / "aside")
    folder.symlink_to("x" * 300)
    with pytest.raises(OSError, match="too long"):
        registry.refresh()
    assert len(registry.all()) == 1
    folder.unlink()
    registry.refresh()
    assert registry.all() == []


def test_overload_sheds_live_frames_and_keeps_recorded_ones(colour_model):
    with ServerProcess("inference", colour_model, "--threads", "1") as server:

        def answers(live):
            with InferenceClient(server.address) as client:
                frames = (Frame(n, SLOW if live or n < 2 else IMAGES[0], n, live) for n in range(8))
                return [type(verdict.error) for verdict in client.stream(frames, in_flight=8)]

        with ThreadPoolExecutor(3) as pool:
            recorded, *live = pool.map(answers, [False] + [True] * 2)
    assert recorded == [type(None)] * 8
    assert set(itertools.chain(*live)) <= {type(None), errors.OverloadedError}
    assert all(len(one) == 8 and errors.OverloadedError in one for one in live)


def test_a_stop_answers_what_was_read_and_then_ends_the_stream(colour_model):
    outbox = queue.Queue()
    for number in range(4):
        outbox.put(Frame(number, SLOW))
    with (
        ServerProcess("inference", colour_model, "--threads", "1") as server,
        InferenceClient(server.address) as client,
    ):
        verdicts = client.stream(iter(outbox.get, None))
        next(verdicts)
        server.process.terminate()
        assert labels(itertools.islice(verdicts, 3)) == ["no_mask"] * 3
        with pytest.raises(errors.UnavailableError):
            next(verdicts)
        assert server.process.wait() == 0
    outbox.put(None)


def test_metrics_count_images_and_time_each_stage(colour_server, colours):
    url = re.search(r"metrics at (\S+)", "".join(colour_server.log))[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def read():
        lines = opener.open(url).read().decode().splitlines()
        return {line.split()[0]: float(line.split()[1]) for line in lines if line[0] != "#"}

    before = read()
    list(colours.stream([Frame(0, IMAGES[0]), Frame(1, IMAGES[1]), Frame(2, b"bad")]))
    gained = {key: value - before[key] for key, value in read().items()}
    assert gained['swarmlens_images_total{outcome="answered"}'] == 2
    assert gained['swarmlens_images_total{outcome="refused"}'] == 1
    for stage in ("decode", "crop", "classify"):
        assert gained[f'swarmlens_stage_seconds_count{{stage="{stage}"}}'] == 2


def test_a_server_is_healthy_only_once_it_has_a_model(colour_model, tmp_path):
    request = health_pb2.HealthCheckRequest(service="swarmlens.v1.InferenceService")
    statuses = health_pb2.HealthCheckResponse
    with (
        ServerProcess("inference", tmp_path) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        watched = health_pb2_grpc.HealthStub(channel).Watch(request)
        assert next(watched).status == statuses.NOT_SERVING
        write_whole(tmp_path / "new.onnx", colour_model.read_bytes())
        assert statuses.SERVING in (answer.status for answer in watched)


def test_the_server_is_healthy_on_loopback_and_without_tensorflow(colour_server):
    with grpc.insecure_channel(colour_server.address) as channel:
        request = health_pb2.HealthCheckRequest(service="swarmlens.v1.InferenceService")
        answer = health_pb2_grpc.HealthStub(channel).Check(request)
    assert answer.status == health_pb2.HealthCheckResponse.SERVING
    process = psutil.Process(colour_server.process.pid)
    assert all(c.laddr.ip.endswith("127.0.0.1") for c in process.net_connections())
    assert not any("tensorflow" in mapped.path for mapped in process.memory_maps())
