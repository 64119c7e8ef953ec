"""Shows a real Home Assistant finding the views of `swarmlens run`, and marking them unavailable.

Its argument is the Python of an environment that has Home Assistant: see docs/development.md.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import HERE

sys.path.append(str(HERE.parent / "tests"))

from real_servers import Broker, H264Camera, Run
from samples import GREEN, GREY, RED, write_colour_model

SENSORS = ("sensor.gate", "sensor.gate_left_wing")


def main(python: str, stack: ExitStack) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    broker = stack.enter_context(Broker(folder))
    camera = stack.enter_context(H264Camera(folder, RED, rate=5))
    write_colour_model(folder / "gate.onnx", labels=("shut", "open", "ajar"))
    (file := folder / "cameras.toml").write_text(f"""
        mqtt = {{host = "127.0.0.1", port = {broker.port}}}
        [cameras.gate]
        source = "{camera.url}/camera"
        views.gate.model = "gate.onnx"
        views."left wing" = {{model = "gate.onnx", region = [0, 0, 0.5, 1]}}
    """)
    run = stack.enter_context(Run(file))
    (folder / "configuration.yaml").write_text("{}")
    command = [python, "-I", HERE / "home_assistant_core.py", folder, str(broker.port)]
    home = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
    stack.callback(home.kill)
    shown: dict[str, str] = {}

    def expect(state: str, after: str) -> None:
        began = time.monotonic()
        while any(shown.get(sensor) != state for sensor in SENSORS):
            shown.update([json.loads(home.stdout.readline())])
        print(f"{after}: both sensors are {state} after {time.monotonic() - began:.1f} s")

    expect("shut", "Home Assistant starts")
    camera.colour = GREEN
    expect("open", "the gate opens")
    camera.colour = GREY
    expect("unknown", "the view is obstructed")
    camera.process.suspend()
    expect("unavailable", "the camera falls silent")
    camera.colour = RED
    camera.process.resume()
    expect("shut", "the camera is back")
    broker.kill()
    expect("unavailable", "the broker is killed")
    camera.colour = GREEN
    broker.start()
    expect("open", "the broker is back")
    run.kill()
    expect("unavailable", "swarmlens is killed")
    print(shown)


if __name__ == "__main__":
    with ExitStack() as resources:
        main(sys.argv[1], resources)
