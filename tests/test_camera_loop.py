"""The camera loop through the SDK, with toy outputs that need nothing outside this file."""

import queue
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from network_cameras import Camera
from samples import (
    BLUE,
    COLOUR_LABELS,
    GREEN,
    RED,
    SWARMLENS,
    eventually,
    plain,
    write_colour_model,
)
from swarmlens import Frame, InferenceClient
from swarmlens.launch import ServerProcess
from swarmlens.watch import CameraLoop, Output, Outputs, open_source
from swarmlens.watch.outputs import MOST_WAITING


class Labels(Output):
    def __init__(self):
        self.labels, self.troubles, self.is_closed = [], [], False

    def show(self, observation):
        self.labels += [prediction.label for prediction in observation.verdict.predictions]

    def trouble(self, reason):
        self.troubles.append(reason)

    def close(self):
        self.is_closed = True


class Stalled(Labels):
    def __init__(self):
        super().__init__()
        self.released = threading.Event()

    def show(self, observation):
        self.released.wait()
        super().show(observation)


@pytest.fixture
def folder(tmp_path):
    for number, colour in enumerate([RED, GREEN, BLUE] * MOST_WAITING):
        (tmp_path / f"{number}.jpg").write_bytes(plain(colour))
    return str(tmp_path)


def test_a_new_output_sees_every_frame_and_is_closed(folder, colours):
    with open_source(folder) as source, Outputs(toy := Labels()) as outputs:
        assert CameraLoop(source, colours, outputs).run() == 0
    assert (tuple(toy.labels), toy.is_closed) == (COLOUR_LABELS * MOST_WAITING, True)


def test_a_stalled_output_alone_misses_live_frames(colours):
    stalled, toy, frames = Stalled(), Labels(), 20
    stalled.most_waiting = 8
    with (
        Camera("http", RED) as camera,
        open_source(camera.url) as source,
        Outputs(stalled, toy) as outputs,
    ):
        CameraLoop(source, colours, outputs, frames=frames).run()
        eventually(lambda: len(toy.labels) == frames)
        stalled.released.set()
    assert len(stalled.labels) <= stalled.most_waiting + 1
    assert outputs.lost == {stalled: frames - len(stalled.labels), toy: 0}


def test_a_recording_waits_for_a_stalled_output(folder, colours):
    stalled, toy = Stalled(), Labels()
    with Outputs(toy, stalled) as outputs, ThreadPoolExecutor() as threads:
        running = threads.submit(CameraLoop(open_source(folder), colours, outputs).run)
        eventually(lambda: len(toy.labels) > MOST_WAITING + 1)
        stalled.released.set()
        running.result()
    assert tuple(stalled.labels) == tuple(toy.labels) == COLOUR_LABELS * MOST_WAITING


@pytest.mark.parametrize("frames", [1, None])
def test_an_outputs_error_ends_the_loop_even_at_the_last_frame(folder, colours, frames):
    class Broken(Labels):
        def show(self, observation):
            raise OSError("the disk is full")

    broken, toy = Broken(), Labels()
    with pytest.raises(OSError, match="disk is full"), Outputs(broken, toy) as outputs:
        CameraLoop(open_source(folder), colours, outputs, frames=frames).run()
    assert broken.is_closed and toy.is_closed


def test_the_command_ends_when_its_reader_has_gone(colour_server):
    with Camera("http", RED) as camera:
        command = [*SWARMLENS, "camera", camera.url, "--server", colour_server.address, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.readline()
            process.stdout.close()
            assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 1


def test_two_cameras_share_a_client_through_a_restart_of_the_server(tmp_path):
    write_colour_model(tmp_path / "door.onnx")
    write_colour_model(tmp_path / "gate.onnx", labels=("shut", "open", "ajar"))
    door, gate = Labels(), Labels()

    def watch(source, model, output):
        with Outputs(output) as outputs:
            CameraLoop(source, client, outputs, model=model).run()

    with (
        ServerProcess("inference", tmp_path) as server,
        InferenceClient(server.address) as client,
        Camera("http", RED) as camera,
        ThreadPoolExecutor() as threads,
        open_source(camera.url) as one,
        open_source(camera.url) as two,
    ):
        running = threads.map(watch, (one, two), ("door", "gate"), (door, gate))
        eventually(lambda: "no_mask" in door.labels and "shut" in gate.labels)
        server.process.kill()
        eventually(lambda: door.troubles and gate.troubles)
        camera.colour = GREEN
        with ServerProcess("inference", tmp_path, listen=server.address):
            eventually(lambda: "mask" in door.labels and "open" in gate.labels)
            one.close()
            two.close()
            assert list(running) == [None, None]
    assert client.model == ""


def test_reconnecting_spares_a_running_stream_and_closes_unused_channels(colours):
    frames = queue.Queue()
    verdicts = colours.stream(iter(frames.get, None))
    for number in range(20):
        frames.put(Frame(number, plain(RED)))
        assert next(verdicts).frame == number
        colours.reconnect()
    assert len(colours._channels) == 2
    frames.put(None)
    assert list(verdicts) == []


@pytest.mark.parametrize("fps", [None, 30])
def test_a_folder_gets_the_same_answers_as_stills_and_as_a_recording(folder, colours, fps):
    colours.model = "another"
    loop = CameraLoop(open_source(folder, fps=fps), colours, model="colours", frames=70)
    found = [
        (seen.shot.file, seen.verdict.frame, seen.verdict.predictions[0].label) for seen in loop
    ]
    assert found == [(f"{folder}/{n}.jpg", n, COLOUR_LABELS[n % 3]) for n in range(70)]


def test_the_documented_names_still_work():
    from swarmlens import cameras

    assert cameras.open_source is open_source
