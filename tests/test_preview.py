"""The preview page, in a real browser."""

import http.client
import os
import shutil
import subprocess
from contextlib import closing

import pytest
from selenium import webdriver

from network_cameras import Camera
from samples import GREEN, RED, SWARMLENS, eventually, write_colour_model
from swarmlens import Frame
from swarmlens.launch import ServerProcess
from swarmlens.watch import Observation
from swarmlens.watch.outputs.preview import Preview
from swarmlens.watch.sources.source import Shot

QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync")
CENTRE = """const c = document.querySelector("canvas");
return [...c.getContext("2d").getImageData(c.width / 2, c.height / 2, 1, 1).data].slice(0, 3)"""


@pytest.fixture
def browser(require):
    options = webdriver.ChromeOptions()
    options.binary_location = require(shutil.which("chromium"), "chromium")
    for flag in ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *QUIET):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    service = webdriver.ChromeService(require(shutil.which("chromedriver"), "chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


def test_the_page_shows_the_live_picture_and_labels_as_text(browser, tmp_path):
    model = write_colour_model(tmp_path / "m.onnx", labels=("<b>red</b>", "green", "blue"))

    def says(text):
        return eventually(lambda: text in browser.find_element("id", "verdict").text)

    with ServerProcess("inference", model) as server, Camera("http", RED) as camera:
        arguments = [
            "camera",
            camera.url,
            "--server",
            server.address,
            "--preview",
            "--preview-port=0",
        ]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen([*SWARMLENS, *arguments], **pipes, text=True) as command:
            try:
                browser.get(command.stderr.readline().removeprefix("preview: "))
                says("<b>red</b> 100%")
                assert browser.execute_script(CENTRE) == pytest.approx(RED, abs=12)
                camera.colour = GREEN
                says("green")
                assert browser.execute_script(CENTRE) == pytest.approx(GREEN, abs=12)
            finally:
                command.terminate()
        says("swarmlens has stopped")


def test_the_picture_is_not_given_to_another_sites_name():
    with closing(Preview(0, {})) as preview:
        preview.show(Observation(Shot(Frame(0, b"picture")), None))
        address = preview.url.split("/")[2]
        for host, status in ((address, 200), ("localhost:9000", 200), ("example.test", 403)):
            with closing(http.client.HTTPConnection(address)) as connection:
                connection.request("GET", "/frame", headers={"Host": host})
                response = connection.getresponse()
                assert (response.status, b"picture" in response.read()) == (status, status == 200)
