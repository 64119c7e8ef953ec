"""A real MQTT broker, a real RTSP server and a real `swarmlens run`, each on loopback."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import AbstractContextManager, suppress
from itertools import count

import av
import numpy as np
import psutil
from paho.mqtt.client import CallbackAPIVersion, Client

from samples import SWARMLENS, eventually

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
MEDIAMTX = shutil.which("mediamtx")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class _Server(AbstractContextManager):
    """It can be killed, and started again on its port."""

    def start(self):
        self.process = psutil.Popen(
            self.command, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
        eventually(self._listens)

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()

    def __exit__(self, *_):
        self.kill()

    def _listens(self):
        assert self.process.poll() is None, f"{self.command[0]} did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Broker(_Server):
    """It stores nothing. `secured` is the settings of a second listener, on `secure_port`."""

    def __init__(self, folder, secured=""):
        self.port, self.secure_port = free_port(), free_port()
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n"
            + (f"listener {self.secure_port} 127.0.0.1\n{secured}\n" if secured else "")
        )
        self.command = [MOSQUITTO, "-c", folder / "mosquitto.conf"]
        self.start()


class Subscriber(AbstractContextManager):
    """Hears every topic. `heard` has the time, topic and payload of each message."""

    def __init__(self, broker):
        self.heard, self.latest, self.retained = [], {}, {}
        self.client, subscribed = Client(CallbackAPIVersion.VERSION2), threading.Event()
        self.client.on_connect = lambda client, *_: client.subscribe("#", 1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_disconnect = lambda *_: self.latest.clear()
        self.client.on_message = self._hear
        self.client.reconnect_delay_set(0.05, 0.05)
        self.client.connect("127.0.0.1", broker.port)
        self.client.loop_start()
        subscribed.wait()

    def wait_for(self, topic, payload):
        eventually(lambda: self.latest.get(topic) == payload)

    def events(self):
        return [json.loads(text) for _, topic, text in self.heard if topic.endswith("/event")]

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def _hear(self, client, data, message):
        self.heard.append((time.monotonic(), message.topic, text := message.payload.decode()))
        self.latest[message.topic] = text
        if message.retain:
            self.retained[message.topic] = text


class RtspServer(_Server):
    def __init__(self, folder, login=("any", "")):
        self.port = free_port()
        self.url = f"rtsp://127.0.0.1:{self.port}"
        settings = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": login[0], "pass": login[1], "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        self.command = [MEDIAMTX, folder / f"mediamtx-{self.port}.yml"]
        self.command[1].write_text(json.dumps(settings))
        self.start()

    def publishing(self, path):
        return av.open(f"{self.url}/{path}", "w", "rtsp", {"rtsp_transport": "tcp"})


def add_h264(container, size, rate, **options):
    """Encodes as cameras do, with no frame that waits for a later one."""
    usual = {"preset": "veryfast", "tune": "zerolatency", "g": str(2 * rate), "sc_threshold": "0"}
    return container.add_stream("libx264", rate, usual | options, width=size[0], height=size[1])


class H264Camera(RtspServer):
    """Shows `colour` at the path /camera, with some detail and a sensor's noise."""

    def __init__(self, folder, colour, rate=10, keyframe_seconds=2, **options):
        super().__init__(folder, **options)
        self.colour, self._rate, self._closed = colour, rate, threading.Event()
        self._encoding = {"crf": "18", "g": str(round(keyframe_seconds * rate))}
        self._feeder = threading.Thread(target=self._feed, daemon=True)
        self._feeder.start()

    def __exit__(self, *_):
        self._closed.set()
        self.kill()
        self._feeder.join()

    def _feed(self):
        while not self._closed.wait(0.1):
            with suppress(av.FFmpegError), self.publishing("camera") as out:
                stream = add_h264(out, (160, 128), self._rate, **self._encoding)
                began = time.monotonic()
                for number in count():
                    if self._closed.wait(began + number / self._rate - time.monotonic()):
                        return
                    pixels = np.random.default_rng().normal(self.colour, 3, (128, 160, 3))
                    pixels[:, 20:30] /= 2
                    out.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.astype(np.uint8))))


class Run(AbstractContextManager):
    """`swarmlens run --json` on this file, with its home beside the file."""

    def __init__(self, file, command=SWARMLENS, **environment):
        self.events, self.said = [], []
        self.process = psutil.Popen(
            [*command, "run", file, "--json", "--home", file.parent],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env=os.environ | {"TMPDIR": str(file.parent)} | environment,
        )
        self._readers = [
            threading.Thread(target=lines.extend, args=(source,), daemon=True)
            for lines, source in (
                (self.events, map(json.loads, self.process.stdout)),
                (self.said, self.process.stderr),
            )
        ]
        for reader in self._readers:
            reader.start()

    def until(self, condition):
        def holds():
            assert self.process.poll() is None, self.said
            return condition()

        return eventually(holds)

    def wait_for(self, **states):
        """Waits until each of these views has this state, and gives their last changes."""

        def changes():
            last = {one["view"]: one for one in self.events if one["kind"] == "change"}
            return (
                all(last.get(view, {}).get("new") == new for view, new in states.items()) and last
            )

        return self.until(changes)

    def hear(self, words):
        return self.until(lambda: next((line for line in self.said if words in line), None))

    def stop(self):
        self.process.terminate()
        status = self.process.wait()
        self.kill()
        return status

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()
        for reader in self._readers:
            reader.join()

    def __exit__(self, error, *_):
        self.kill()
        if error:
            print(*self.said, *self.events, sep="\n")
