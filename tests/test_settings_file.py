"""Reading a cameras.toml, and `swarmlens run --check`."""

from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples import failure, run, write_colour_model
from swarmlens.errors import InvalidInputError
from swarmlens.models import MASK_MODEL
from swarmlens.watch.unattended.service import check
from swarmlens.watch.unattended.settings import Webhook
from swarmlens.watch.unattended.settings_file import read_settings

SMALLEST = """\
[cameras.gate]
source = "rtsp://admin:hunter2@camera.example/stream"
[cameras.gate.views.gate]
model = "gate.onnx"
"""


@pytest.fixture
def file(tmp_path):
    write_colour_model(tmp_path / "gate.onnx")
    return tmp_path / "cameras.toml"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            SMALLEST.replace("source", "Sorce"),
            "cameras.gate.Sorce: there is no such key (is it source?)",
        ),
        (SMALLEST.replace("rtsp://", ""), "cameras.gate.source: camera.example does not exist"),
        (
            SMALLEST.replace("hunter2", "${NOT_SET}"),
            "source: the environment has no variable NOT_SET",
        ),
        (SMALLEST.replace('stream"', "stream"), "is not valid TOML"),
        (SMALLEST.replace("gate.onnx", "C:\\models\\m.onnx"), "single quotes"),
        (
            SMALLEST.replace("gate.onnx", "shed.onnx"),
            "cameras.gate.views.gate.model: there is no file",
        ),
        (SMALLEST.replace("views.gate", 'views."a/#"'), "cameras.gate.views.a/#: a name has"),
        (
            SMALLEST.replace("[cameras.gate.v", "resolution = [640, 480]\n[cameras.gate.v"),
            "resolution: only",
        ),
        (SMALLEST + "fps = 2", "views.gate.fps: this key belongs under another heading"),
        (SMALLEST + "region = [100, 50, 200, 200]", "views.gate.region: write [x, y"),
        (SMALLEST + "hold = nan", "views.gate.hold: it must be a finite number"),
        (SMALLEST + 'keep = "gate.onnx/kept"', "views.gate.keep:"),
        (SMALLEST + 'pins = [{gpio = 4, on = "a"}, {gpio = 4, on = "b"}]', "GPIO 4 is used twice"),
        (SMALLEST + '[mqtt]\nhost = "mqtt://u:hunter2@broker"', "mqtt.host: give only"),
        (SMALLEST + '[mqtt]\nhost = "broker"\npassword = "hunter2"', "mqtt: a password needs"),
        (SMALLEST + '[[webhooks]]\nurl = "http://u:hunter2/x"', "webhooks[1].url: write it as"),
        (SMALLEST + '[[webhooks]]\nurl = "http://a"\nheaders.Key = "hunter2\\nX: 1"', "one line"),
        (SMALLEST + '[[webhooks]]\nurl = "http://a"\ncameras = "shed"', "no camera 'shed'"),
        (SMALLEST.replace("rtsp", "rstp"), "cameras.gate.source: a URL starts with"),
        (SMALLEST.replace("rtsp://", "").replace("stream", "s" * 5000), "cannot be used"),
        (SMALLEST + "hold = " + "[" * 5000, "is not valid TOML"),
        (SMALLEST + '[metrics]\nport = 7454\nhost = "0.0.0.0"', "add insecure = true"),
        ("", "cameras: it is missing"),
    ],
    ids=lambda text: text[-25:],
)
def test_a_mistake_is_named_by_its_key_and_without_a_password(file, text, expected):
    file.write_text(text)
    with pytest.raises(InvalidInputError) as raised:
        read_settings(file)
    assert expected in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_the_included_model_goes_by_its_name(file):
    file.write_text(SMALLEST.replace("gate.onnx", "masks"))
    assert read_settings(file).views["gate", "gate"].model == MASK_MODEL


def test_a_file_from_windows_reads_the_same(file):
    file.write_text(SMALLEST + 'keep = "photos/.review"')
    clean = read_settings(file)
    assert clean.views["gate", "gate"].keep == file.parent / "photos/.review"
    text = SMALLEST + "keep = 'photos\\.review'"
    file.write_text(text, "utf-8-sig", newline="\r\n")
    assert read_settings(file) == clean
    file.write_text(text, "utf-16")
    with pytest.raises(InvalidInputError, match="save it as UTF-8"):
        read_settings(file)


@given(st.text(st.sampled_from("a:/@#?&=%+ é${}"), min_size=1))
def test_any_password_from_the_environment_stays_in_its_place(password):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECRET", password)
        url = urlsplit(Webhook(url="http://me:${SECRET}@host/path?key=${SECRET}").url)
    assert (url.hostname, unquote(url.password)) == ("host", password)
    assert parse_qs(url.query) == {"key": [password]}


def test_the_check_loads_the_models_and_writes_nothing(file, tmp_path, colour_server):
    command = ("run", file, "--check", "--home", tmp_path / "home")
    file.write_text(SMALLEST + 'keep = "kept"')
    assert "is in order: 1 view of 1 camera" in run(*command, check=True).stderr
    assert {one.name for one in tmp_path.iterdir()} == {"cameras.toml", "gate.onnx"}

    file.write_text(SMALLEST + '[cameras.gate.views.shed]\nmodel = "cameras.toml"')
    assert "views.shed.model:" in (said := failure(*command))
    assert "not a whole ONNX model" in said

    served = f'server = "{colour_server.address}"\n{SMALLEST}'
    file.write_text(served)
    with pytest.raises(InvalidInputError, match=r"gate\.model: the server has no model 'gate'"):
        check(read_settings(file))
    file.write_text(served.replace("gate.onnx", "colours") + 'pins = [{gpio = 4, on = "maks"}]')
    with pytest.raises(InvalidInputError, match=r"gate\.pins: there is no state 'maks'"):
        check(read_settings(file))
