"""The rules of the light, and the pi command on mock pins over real gRPC."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace

import pytest
from gpiozero import Device
from gpiozero.pins.mock import MockFactory
from hypothesis import given
from hypothesis import strategies as st

from network_cameras import view
from quick_registry import HURRIED
from samples import (
    BLUE,
    GREEN,
    GREY,
    RED,
    eventually,
    failure,
    plain,
    run,
    write_colour_model,
)
from swarmlens import Prediction, SwarmlensError, Verdict
from swarmlens.datasets import list_dataset
from swarmlens.launch import ServerProcess
from swarmlens.system.files import write_whole
from swarmlens.watch import Outputs
from swarmlens.watch.colours import MASK_COLOURS, Colour, read_colours, require_colours_for
from swarmlens.watch.outputs.lights.door import DoorLight
from swarmlens.watch.outputs.lights.lamps import Leds
from swarmlens.watch.steady_light import SteadyLight

FACES = {
    "g": Prediction("mask", 0.9, True),
    "y": Prediction("incorrect_mask", 0.9, True),
    "r": Prediction("no_mask", 0.9, True),
    "?": Prediction("mask", 0.6, False),
    "x": Prediction("hat", 0.9, True),
}
GREEN_LED, YELLOW_LED, RED_LED, FAULT, DARK = "17", "27", "22", "22 27", ""


def verdict(faces):
    """A letter for each face, `-` for none, `!` for an error, `b` for a blank picture."""
    if faces == "b":
        return Verdict(0, (FACES["g"],), blank=True)
    if faces == "!":
        return Verdict(0, error=SwarmlensError("bad frame"))
    return Verdict(0, tuple(FACES[face] for face in faces.strip("-")))


def lights(frames):
    steady, shown = SteadyLight(MASK_COLOURS), ""
    for number, faces in enumerate(frames.split()):
        steady.see(verdict(faces), number / 10, number / 10)
        light = steady.light(number / 10)
        shown += "!" if light.fault else light.colour[0].replace("o", "-")
    return shown


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ("g g g g", "--gg"),
        ("g g g r g g - g", "--gggggg"),
        ("r r r g r r y r", "--rrrrrr"),
        ("g g g r r r", "--gg-r"),
        ("g g g - - -", "--gg--"),
        ("g g g g? g? g?", "--gg--"),
        ("gy gy gy gyr gyr gyr", "--yyyr"),
        ("r? r? r?", "--r"),
        ("g r g r g r g", "-----rr"),
        ("g g g ! g g g", "--g!--g"),
        ("g g g gx", "--g!"),
        ("g g g b g b b b b g g g", "--ggg--!!--g"),
        ("b b b b", "!!!!"),
    ],
)
def test_the_light_follows_the_worst_face_steadily(frames, expected):
    assert lights(frames) == expected


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["g"] * 6 + ["gg", "g?", "gr", "y", "-", "!"]),
            st.sampled_from([0.03] * 5 + [0.6, 1.5]),
            st.sampled_from([0.0] * 5 + [0.5, 1.2]),
        ),
        min_size=10,
    )
)
def test_green_always_rests_on_a_fresh_sure_verdict(steps):
    steady, taken, now, history = SteadyLight(MASK_COLOURS), 0.0, 0.0, []
    for faces, gap, delay in steps:
        taken += gap
        now = max(now, taken + delay)
        steady.see(verdict(faces), taken, now)
        history.append((faces, taken))
        if steady.light(now).colour == "green":
            assert faces != "!"
            assert any(set(seen) == {"g"} and now - at <= 1 for seen, at in history[-2:])


def test_green_goes_out_by_itself_when_nothing_arrives(monkeypatch):
    monkeypatch.setattr(Device, "pin_factory", MockFactory())
    now, steady = [0.0], SteadyLight(MASK_COLOURS)
    with Outputs(DoorLight(Leds(17, 27, 22), steady, lambda: now[0])):
        green, yellow, red = (Device.pin_factory.pin(number) for number in (17, 27, 22))
        for _ in range(3):
            steady.see(verdict("g"), 0.0, 0.0)
        eventually(lambda: green.state)
        assert (green.state, yellow.state, red.state) == (True, False, False)
        now[0] = 1.3
        eventually(lambda: yellow.state and red.state)
        assert not green.state


@pytest.mark.parametrize("label", ["pinctrl-rp1", "pinctrl-bcm2711"])
def test_the_header_is_found_by_its_label(label, monkeypatch, tmp_path):
    labels = {0: "raspberrypi-exp-gpio", 4: "gpio-brcmstb@107d517c00", 15: label}
    factories = {number: MockFactory() for number in labels}
    for number in labels:
        (tmp_path / f"gpiochip{number}").touch()
    lgpio = SimpleNamespace(
        __spec__=ModuleSpec("lgpio", None),
        error=OSError,
        gpiochip_open=lambda number: number,
        gpiochip_close=lambda handle: None,
        gpio_get_chip_info=lambda handle: [0, 54, f"gpiochip{handle}", labels[handle]],
    )
    pins = SimpleNamespace(LGPIOFactory=lambda chip: factories[chip])
    monkeypatch.setitem(sys.modules, "lgpio", lgpio)
    monkeypatch.setitem(sys.modules, "gpiozero.pins.lgpio", pins)
    monkeypatch.setattr("swarmlens.watch.outputs.lights.header._DEVICES", tmp_path)
    monkeypatch.delenv("GPIOZERO_PIN_FACTORY", raising=False)
    with closing(Leds(17, 27, 22)) as leds:
        leds.show({Colour.GREEN})
        assert factories[15].pin(17).state


class Pi:
    def __init__(self, process):
        self.process, self.shown = process, []

    def wait_for(self, leds):
        for line in self.process.stderr:
            if line.startswith("leds:"):
                self.shown.append(line.removeprefix("leds:").strip())
                if self.shown[-1] == leds:
                    return
            else:
                print(line, end="")  # pytest shows it if the test fails
        raise AssertionError(f"the LEDs never showed {leds!r}: {self.shown}")

    def final_leds(self):
        lines = [line for line in self.process.stderr if line.startswith("leds:")]
        return [*self.shown, *(line.removeprefix("leds:").strip() for line in lines)][-1]


@contextmanager
def pi(picture, *arguments, stdout=subprocess.DEVNULL):
    hardware = Path(__file__).parent / "hardware"
    command = [sys.executable, hardware / "bare_pi.py", "pi", *map(str, arguments)]
    paths = os.pathsep.join(filter(None, [str(hardware), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"FAKE_PI_CAMERA": str(picture), "PYTHONPATH": paths}
    with subprocess.Popen(
        command, env=env, stdout=stdout, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Pi(process)
        finally:
            process.kill()


@pytest.fixture
def picture(tmp_path):
    write_whole(tmp_path / "picture.jpg", view(GREEN))
    return tmp_path / "picture.jpg"


def test_the_door_through_verdicts_and_every_fault(picture, colour_model):
    with (
        ServerProcess("inference", colour_model) as server,
        pi(picture, "--server", server.address) as door,
    ):
        door.wait_for(GREEN_LED)
        for colour, leds in ((BLUE, YELLOW_LED), (RED, RED_LED), (GREY, DARK), (GREEN, GREEN_LED)):
            write_whole(picture, view(colour))
            door.wait_for(leds)

        write_whole(picture, b"a bad frame")
        door.wait_for(FAULT)
        write_whole(picture, view(GREEN))
        door.wait_for(GREEN_LED)

        write_whole(picture, plain((5, 5, 5)))
        door.wait_for(FAULT)
        write_whole(picture, view(GREEN))
        door.wait_for(GREEN_LED)

        picture.with_name("frozen").touch()
        door.wait_for(FAULT)
        picture.with_name("frozen").unlink()
        door.wait_for(GREEN_LED)

        picture.rename(picture.with_name("unplugged"))
        door.wait_for(FAULT)
        write_whole(picture, view(GREEN))
        door.wait_for(GREEN_LED)

        server.process.send_signal(signal.SIGSTOP)
        door.wait_for(FAULT)
        server.process.send_signal(signal.SIGCONT)
        door.wait_for(GREEN_LED)

        server.process.kill()
        door.wait_for(FAULT)
        with ServerProcess("inference", colour_model, listen=server.address):
            door.wait_for(GREEN_LED)
            door.process.terminate()
            assert door.final_leds() == DARK
            assert door.process.wait() == 0
    assert not any(GREEN_LED in leds and leds != GREEN_LED for leds in door.shown)


def shrink(pipe):
    fcntl = pytest.importorskip("fcntl")
    fcntl.fcntl(pipe, getattr(fcntl, "F_SETPIPE_SZ", 1031), 4096)


def test_green_goes_out_when_the_output_blocks_a_recording(picture, colour_server, tmp_path):
    for number in range(600):
        (tmp_path / f"{number}.jpg").write_bytes(view(GREEN))
    arguments = ("--source", tmp_path, "--fps=100", "--server", colour_server.address, "--json")
    with pi(picture, *arguments, stdout=subprocess.PIPE) as door:
        shrink(door.process.stdout)
        door.wait_for(GREEN_LED)
        door.wait_for(FAULT)


def test_a_blocked_output_holds_neither_a_cameras_lights_nor_its_end(picture, colour_server):
    saved = picture.with_name("data")
    arguments = ("--server", colour_server.address, "--json", "--save", saved, "--label=mask")
    with pi(picture, *arguments, stdout=subprocess.PIPE) as door:
        shrink(door.process.stdout)
        door.wait_for(GREEN_LED)
        eventually(lambda: len(list(saved.glob("mask/*.jpg"))) > 15)
        write_whole(picture, view(RED))
        door.wait_for(RED_LED)
        door.process.terminate()
        door.wait_for(DARK)
        assert "FramePrinter was too slow" in door.process.stderr.read()
        assert door.process.wait() == 0


def test_the_pi_extra_alone_gives_lights_preview_and_saved_frames(picture, colour_server, tmp_path):
    options = (
        "--preview",
        "--preview-port=0",
        "--save",
        tmp_path / "data",
        "--label=mask",
        "--frames=12",
    )
    pins = ("--green-pin=5", "--yellow-pin=6", "--red-pin=13")
    with pi(
        picture,
        "--server",
        colour_server.address,
        *options,
        *pins,
        "--json",
        stdout=subprocess.PIPE,
    ) as door:
        door.wait_for("5")
        lines = [json.loads(line) for line in door.process.stdout]
        assert door.final_leds() == DARK
    assert (len(lines), lines[0]["light"], lines[-1]["light"]) == (12, "off", "green")
    saved = list_dataset(tmp_path / "data")
    assert {image.read().startswith(view(GREEN)) for image in saved} == {True}


def test_the_self_test_lights_each_led_alone(picture):
    with pi(picture, "--self-test") as door:
        for leds in (GREEN_LED, YELLOW_LED, RED_LED, DARK):
            door.wait_for(leds)
    assert [leds for leds in door.shown if leds] == [GREEN_LED, YELLOW_LED, RED_LED]


def test_any_labels_can_be_mapped_and_all_must_be(tmp_path):
    model = write_colour_model(tmp_path / "m.onnx", labels=("stop", "go", "wait"))
    for number in range(4):
        (tmp_path / f"{number}.jpg").write_bytes(view(GREEN))
    with ServerProcess("inference", model) as server:
        command = ("pi", "--terminal", "--source", tmp_path, "--server", server.address)
        some = ("--light", "stop=red", "--light", "go=green")
        assert "no colour for the label 'wait'" in failure(*command, *some)
        mapped = (*command, *some, "--light", "wait=off")
        done = run(*mapped, "--json", check=True)
    shown = [json.loads(line)["light"] for line in done.stdout.splitlines()]
    assert shown == ["off", "off", "green", "green"]
    assert "light: green" in done.stderr
    with pytest.raises(SwarmlensError, match="no label 'wiat'"):
        require_colours_for(["wait"], read_colours({"wiat": "off"}))
    with pytest.raises(SwarmlensError, match="no colour for 'wait'"):
        read_colours({"wait": "blue"})


def test_a_recording_loses_no_frame_to_a_lost_server(colour_model, tmp_path, picture):
    for number in range(30):
        (tmp_path / f"frames/{number}.jpg").parent.mkdir(exist_ok=True)
        (tmp_path / f"frames/{number}.jpg").write_bytes(view(GREEN))
    with ServerProcess("inference", colour_model) as server:
        arguments = (
            "--source",
            tmp_path / "frames",
            "--fps=20",
            "--server",
            server.address,
            "--json",
        )
        with pi(picture, *arguments, stdout=subprocess.PIPE) as door:
            door.wait_for(GREEN_LED)
            server.process.kill()
            server.process.wait()
            with ServerProcess("inference", colour_model, listen=server.address):
                assert [json.loads(line)["frame"] for line in door.process.stdout] == list(
                    range(30)
                )


def test_a_door_takes_the_model_that_replaces_its_own(picture, tmp_path):
    (models := tmp_path / "models").mkdir()
    write_colour_model(models / "old.onnx")
    with (
        ServerProcess("inference", models, env=HURRIED) as server,
        pi(picture, "--server", server.address) as door,
    ):
        door.wait_for(GREEN_LED)
        for name in ("new.onnx", "spare.onnx"):
            write_colour_model(models / name, labels=("mask", "no_mask", "incorrect_mask"))
        (models / "old.onnx").unlink()
        door.wait_for(FAULT)
        (models / "spare.onnx").unlink()
        door.wait_for(RED_LED)


def test_lamps_that_fail_between_verdicts_end_the_program():
    class BrokenLamps:
        is_closed = False

        def show(self, lit):
            raise OSError("the pin is gone")

        def close(self):
            self.is_closed = True

    outputs = Outputs(DoorLight(lamps := BrokenLamps(), SteadyLight(MASK_COLOURS)))
    eventually(lambda: lamps.is_closed)
    with pytest.raises(OSError, match="the pin is gone"):
        eventually(lambda: outputs.send("a trouble", live=True))


def test_terminal_lights_name_a_fault_and_a_model_without_faces(colour_server, tmp_path):
    (tmp_path / "1.jpg").write_bytes(b"no image")
    options = ("--source", tmp_path, "--server", colour_server.address, "--light=mask=green")
    said = run("pi", "--terminal", *options).stderr
    assert "fault: not a JPEG" in said
    assert "empty doorway" in said
