"""The HTTP port, with curl, Triton's own client and Python's."""

import base64
import http.client
import json
import ssl
import subprocess
from contextlib import closing
from urllib.request import urlopen

import numpy as np
import pytest
import tritonclient.http as triton
from hypothesis import given
from hypothesis import strategies as st
from tritonclient.utils import InferenceServerException

from samples import BLUE, GREEN, GREY, RED, eventually, plain, run, scene, write_colour_model
from swarmlens import InferenceClient, errors
from swarmlens.api.limits import MAX_MESSAGE_BYTES
from swarmlens.launch import ServerProcess

INFER = "/v2/models/colours/infer"


@pytest.fixture(scope="module")
def server(tmp_path_factory, detector_file):
    folder = tmp_path_factory.mktemp("models")
    write_colour_model(folder / "colours.onnx")
    write_colour_model(folder / "two wörds.onnx", labels=("rot", "grün", "blau"), faces=True)
    with ServerProcess("inference", folder, "--http", "127.0.0.1:0") as server:
        yield server


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(address_of(server)) as client:
        yield client


def address_of(server):
    return next(line for line in server.log if "HTTP at" in line).split("//")[1].strip()


def ask(server, path, body=None, headers=()):
    connection = http.client.HTTPConnection(address_of(server))
    try:
        connection.request("GET" if body is None else "POST", path, body, dict(headers))
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    finally:
        connection.close()


def curl(url, *options):
    command = ["curl", "-sS", "--noproxy", "*", "-w", "\n%{http_code}", *map(str, options), url]
    body, status = subprocess.check_output(command, encoding="utf-8").rsplit("\n", 1)
    return int(status), json.loads(body)


def tensor(name, datatype, values, binary=True):
    return [triton.InferInput(name, values.shape, datatype).set_data_from_numpy(values, binary)]


def crops(*colours):
    return np.array([np.full((16, 16, 3), colour) for colour in colours], np.uint8)


def test_curl_gets_what_grpc_gets(server, portraits, tmp_path):
    photo = tmp_path / "photo.jpg"
    photo.write_bytes(scene([(portraits[0], 20, 20, 200), (portraits[1], 350, 200, 150)]))
    with InferenceClient(server.address, model="two wörds") as own:
        wanted = own.classify(photo)
    url = f"http://{address_of(server)}/v1/classify?model=two%20w%C3%B6rds"
    for options in (("--data-binary", f"@{photo}"), ("-F", f"image=@{photo}")):
        status, answer = curl(url, *options)
        assert (status, answer["width"], len(wanted)) == (200, 640, 2)
        for found, one in zip(answer["predictions"], wanted, strict=True):
            assert (found["label"], found["sure"]) == (one.label, one.sure)
            assert tuple(found["box"]) == one.box
            assert found["probabilities"] == pytest.approx(one.probabilities)
    (whole,) = curl(f"{url}&cropped=true", "--data-binary", f"@{photo}")[1]["predictions"]
    assert "box" not in whole
    assert "one field" in curl(url, "-F", f"a=@{photo}", "-F", f"b=@{photo}")[1]["error"]


def test_a_load_balancer_may_ask_with_head(server):
    with closing(http.client.HTTPConnection(address_of(server))) as connection:
        connection.request("HEAD", "/v2/health/ready")
        assert connection.getresponse().status == 200


@given(st.integers(0, 60), st.integers(0, 5), st.binary(max_size=3))
def test_no_damage_to_a_form_makes_the_server_fail_or_reaches_its_log(server, at, length, noise):
    form = bytearray(
        b'--x\r\nContent-Disposition: form-data; name="a"\r\n\r\n%b\r\n--x--' % plain(RED)
    )
    form[at : at + length] = noise
    kind = {"Content-Type": "multipart/form-data; boundary=x"}
    assert ask(server, "/v1/classify?model=colours", bytes(form), kind)[0] in (200, 400)
    assert "listening on" in server.log[-1]


def test_models_are_described(server):
    assert ask(server, "/v1/models/two%20w%C3%B6rds")[1]["labels"] == ["rot", "grün", "blau"]
    assert len(ask(server, "/v1/models")[1]["models"]) == 2


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "message"),
    [
        ("/v1/classify", plain(RED), {}, 400, "?model=NAME"),
        ("/v1/classify?model=other", plain(RED), {}, 404, "choose from"),
        ("/v1/classify?model=colours&croped=1", plain(RED), {}, 400, "the parameters are"),
        ("/v1/classify?model=colours", b"", {}, 400, "empty"),
        ("/v1/classify?model=colours", plain(RED)[:300], {}, 400, "--data-binary @FILE"),
        ("/v1/classify?model=colours", b"x" * 99, {"Content-Encoding": "gzip"}, 400, "damaged"),
        ("/v1/classify?model=colours", b"x", {"Content-Type": "multipart/form-data"}, 400, "form"),
        ("/v1/classify", None, {}, 404, "POST an image"),
        (INFER, b"", {"Content-Length": MAX_MESSAGE_BYTES + 1}, 413, "68 MiB"),
        (INFER, plain(RED), {}, 400, "Invalid JSON"),
        (INFER, b'{"inputs": [{"name": "image"}]}', {}, 400, "inputs.0.datatype"),
        (INFER, b"{}", {"Inference-Header-Content-Length": "3"}, 400, "length of the JSON"),
        (INFER, b'{"inputs": []}x', {"Inference-Header-Content-Length": "14"}, 400, "must agree"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_names_its_fault(server, path, body, headers, status, message):
    given_status, answer = ask(server, path, body, headers)
    assert given_status == status
    assert message in answer["error"]


def test_a_body_of_unstated_length_has_the_same_limit(server):
    chunks = (bytes(MAX_MESSAGE_BYTES // 64) for _ in range(65))
    assert ask(server, INFER, chunks)[0] == 413


def test_a_web_page_cannot_use_a_server_without_keys(server):
    port, path = address_of(server).rpartition(":")[2], "/v1/classify?model=colours"
    for host in (f"localhost:{port}", f"[::1]:{port}", "LOCALHOST", "[::1]"):
        assert ask(server, path, plain(RED), {"Host": host})[0] == 200
    for host in (f"site.example:{port}", "127.0.0.1.example", f"localhost.example:{port}"):
        assert ask(server, path, plain(RED), {"Host": host})[0] == 403
        assert ask(server, "/v1/models", None, {"Host": host})[0] == 403
    for origin in ("https://site.example", "null"):
        assert ask(server, path, plain(RED), {"Origin": origin})[0] == 403


def test_tritons_client_reads_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    models = (["colours"], ["two wörds", "1"], ["colours", "2"], ["x"])
    assert [client.is_model_ready(*model) for model in models] == [True, True, False, False]
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    first = client.get_model_metadata("colours")["inputs"][0]
    assert first == {"name": "image", "datatype": "UINT8", "shape": [-1, 16, 16, 3]}


@pytest.mark.parametrize("binary_in", [True, False])
@pytest.mark.parametrize("binary_out", [True, False])
def test_tensors_as_json_and_as_binary_data(client, binary_in, binary_out):
    outputs = [
        triton.InferRequestedOutput("label", binary_out),
        triton.InferRequestedOutput("sure", not binary_out),
        triton.InferRequestedOutput("probabilities", binary_out),
    ]
    inputs = tensor("image", "UINT8", crops(GREEN, GREY), binary_in)
    result = client.infer("two wörds", inputs, outputs=outputs, request_id="7")
    assert result.get_response()["id"] == "7"
    assert result.as_numpy("label")[0] == ("grün".encode() if binary_out else "grün")
    assert result.as_numpy("sure").tolist() == [True, False]
    assert result.as_numpy("box") is None
    wanted = [[0, 1, 0], [1 / 3] * 3]
    np.testing.assert_allclose(result.as_numpy("probabilities"), wanted, atol=1e-3)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_encoded_images(client, compression):
    files = tensor("encoded", "BYTES", np.array([plain(BLUE), plain(RED, "PNG")], object))
    options = {"request_compression_algorithm": compression}
    assert client.infer("two wörds", files, **options).as_numpy("box").shape == (0, 4)
    result = client.infer("two wörds", files, parameters={"cropped": True}, **options)
    assert result.as_numpy("label").tolist() == [b"blau", b"rot"]


def test_tritons_client_is_told_the_fault(client):
    with pytest.raises(InferenceServerException, match=r"400.*16, 16, 3"):
        client.infer("colours", tensor("image", "UINT8", crops(RED)[:, :8]))
    top = [triton.InferRequestedOutput("probabilities", class_count=1)]
    with pytest.raises(InferenceServerException, match="take no parameters"):
        client.infer("colours", tensor("image", "UINT8", crops(RED)), outputs=top)


def test_plain_json_takes_nested_numbers_and_base64(server):
    for name, datatype, shape, data in (
        ("image", "UINT8", [1, 16, 16, 3], crops(GREEN).tolist()),
        ("encoded", "BYTES", [1], [base64.b64encode(plain(GREEN)).decode()]),
    ):
        inputs = [{"name": name, "datatype": datatype, "shape": shape, "data": data}]
        # Generated clients send null for what they leave out, and Windows adds a byte order mark.
        body = json.dumps({"inputs": inputs, "parameters": None, "id": None}).encode("utf-8-sig")
        outputs = ask(server, INFER, body)[1]["outputs"]
        assert {output["name"]: output["data"] for output in outputs}["label"] == ["mask"]


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=4), st.lists, max_leaves=6
)
INPUTS = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["image", "encoded"]),
        "datatype": st.sampled_from(["UINT8", "BYTES"]),
        "shape": st.sampled_from([[1], [0], [0, 16, 16, 3], [-1]]) | st.lists(st.integers()),
        "data": st.lists(JSON, max_size=2),
    }
)


@given(st.lists(INPUTS, max_size=2))
def test_no_json_makes_the_server_fail(server, inputs):
    assert ask(server, INFER, json.dumps({"inputs": inputs}))[0] in (200, 400)


def test_tls_tokens_and_roles_are_those_of_grpc(colour_model, tmp_path):
    run("pair", "--address=127.0.0.1:1", "--keys=keys", cwd=tmp_path, check=True)
    token = json.loads((tmp_path / "camera.swarmlens").read_text())["token"]
    (photo := tmp_path / "a.jpg").write_bytes(plain(GREEN))
    keys = tmp_path / "keys"
    with ServerProcess("inference", colour_model, "--http=127.0.0.1:0", "--keys", keys) as server:
        trust = ("--cacert", keys / "server.crt", "--connect-to", f"::{address_of(server)}")
        camera = (*trust, "-H", f"Authorization: Bearer {token}")
        classify = ("https://swarmlens/v1/classify", "--data-binary", f"@{photo}")
        assert curl(*classify, *camera)[1]["predictions"][0]["label"] == "mask"
        assert curl(*classify, *trust)[0] == 401
        assert curl(*classify, *trust, "-H", "Authorization: Bearer \udcff")[0] == 401
        assert curl("https://swarmlens/v1/models", *camera)[0] == 403
        assert curl("https://swarmlens/v2/health/ready", *trust) == (200, {"ready": True})
        with pytest.raises(ConnectionError):
            ask(server, "/v2/health/ready")

        def context():
            trusting = ssl.create_default_context(cafile=keys / "server.crt")
            trusting.check_hostname = False  # It trusts only this one certificate.
            return trusting

        with triton.InferenceServerClient(
            address_of(server), ssl=True, ssl_context_factory=context, insecure=True
        ) as client:
            inputs = tensor("image", "UINT8", crops(GREEN))
            result = client.infer("colours", inputs, headers={"Authorization": f"Bearer {token}"})
            assert result.as_numpy("label")[0] == b"mask"
        run("pair", "--revoke", "--keys=keys", cwd=tmp_path, check=True)
        assert curl(*classify, *camera)[0] == 401
    assert token not in "".join(server.log)


def test_http_beyond_loopback_needs_keys_and_a_taken_port_is_named(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SWARMLENS_HOME", str(tmp_path))
    with pytest.raises(errors.UnavailableError, match="run `swarmlens pair` first"):
        ServerProcess("inference", "--http", "0.0.0.0:0")
    with pytest.raises(errors.UnavailableError, match="it is in use"):
        ServerProcess("inference", "--http", address_of(server))


def test_a_request_that_was_read_is_answered_before_the_server_stops(colour_model):
    with ServerProcess(
        "inference", colour_model, "--http=127.0.0.1:0", "--metrics=127.0.0.1:0"
    ) as server:
        metrics = next(line for line in server.log if "metrics at" in line).split()[-1]
        connection = http.client.HTTPConnection(address_of(server))
        connection.request("POST", "/v1/classify", plain(GREEN, "PNG", (4000, 4000)))
        eventually(lambda: b'_count{stage="queue"} 1' in urlopen(metrics).read())
        server.process.terminate()
        assert json.load(connection.getresponse())["predictions"][0]["label"] == "mask"
        assert server.process.wait() == 0
