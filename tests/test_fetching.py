"""Fetching pretrained weights, with Hugging Face's own client and a stand-in for its server."""

import asyncio
import hashlib
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from types import SimpleNamespace

import pytest

from swarmlens.errors import NotReadyError
from swarmlens_search.evaluators.fetcher import Fetcher
from swarmlens_search.families.backbones.catalogue import BACKBONES
from swarmlens_search.families.backbones.fetching import fetch

WEIGHTS = bytes(2_000_000)
SHA256 = hashlib.sha256(WEIGHTS).hexdigest()


def backbone(name):
    return replace(BACKBONES["vit-tiny"], repository=f"test/{name}", sha256=SHA256)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers["User-Agent"]))
        self.send_response(404 if "/missing/" in self.path else 200)
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.send_header("ETag", SHA256)
        self.send_header("X-Repo-Commit", backbone("").revision)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if "/slow/" in self.path:
            self.server.released.wait()
        self.wfile.write(b"x" * len(WEIGHTS) if "/garbled/" in self.path else WEIGHTS)

    def log_message(self, *_):
        pass


def use_hub(address, home):
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        del os.environ[name]
    os.environ.update(HF_ENDPOINT=address, HF_HOME=str(home), NO_PROXY="127.0.0.1")
    # This is how people ask for no timeout.
    os.environ.update(HF_HUB_ETAG_TIMEOUT="999999999", HF_HUB_DOWNLOAD_TIMEOUT="999999999")


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """The client reads its settings once, so it gets a process of its own."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.released = [], threading.Event()
        server.home = tmp_path_factory.mktemp("hub")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        place = (f"http://127.0.0.1:{server.server_port}", server.home)
        with ProcessPoolExecutor(1, get_context("spawn"), use_hub, place) as process:
            server.run = lambda *call: process.submit(*call).result()
            yield server
            server.released.set()
        server.shutdown()


def fetch_with_progress(name):
    return fetch(backbone(name), (told := []).append), told


def test_weights_are_fetched_once_with_progress_and_again_when_damaged(hub):
    file, told = hub.run(fetch_with_progress, "sound")
    assert (told[0], told[-1]) == ("fetching test/sound", "fetching test/sound (2 of 2 MB)")
    # With telemetry, the client asks for other paths, or names more than itself and Python.
    assert all(path.endswith("/model.safetensors") for path, _ in hub.requests)
    assert {agent.count(";") for _, agent in hub.requests} == {2}
    hub.requests.clear()
    assert (hub.run(fetch_with_progress, "sound"), hub.requests) == ((file, []), [])
    file.write_bytes(WEIGHTS[:9])
    assert hub.run(fetch_with_progress, "sound")[0].read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("name", "message"),
    [("garbled", "what came is damaged"), ("missing", "connect this"), ("blocked", "set HF_HOME")],
)
def test_a_failed_fetch_names_its_cure(hub, name, message):
    (hub.home / "hub").mkdir(exist_ok=True)
    (hub.home / "hub/models--test--blocked").touch()  # Permissions would not stop root.
    with pytest.raises(NotReadyError, match=f"test/{name} could not be fetched.*{message}"):
        hub.run(fetch_with_progress, name)


def look_for_with_no_time_left(*names):
    activities = []
    tracked = SimpleNamespace(update=lambda activity: activities.append(activity))
    fetcher = Fetcher(tracked, time.monotonic())
    found = [asyncio.run(fetcher.has([backbone(name)])) for name in names]
    return found, fetcher.failure, activities


def test_a_search_is_told_of_a_slow_fetch_and_then_uses_only_the_cache(hub):
    hub.run(fetch_with_progress, "kept")
    found, failure, told = hub.run(look_for_with_no_time_left, "kept", "slow", "new", "kept")
    assert found == [True, False, False, True]
    assert failure.startswith("test/slow could not be fetched within the time limit")
    assert told[0].startswith("fetching test/slow")
    assert not any("/new/" in path for path, _ in hub.requests)
