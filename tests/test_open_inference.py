"""The Open Inference Protocol, with Triton's own client."""

import os
import queue

import grpc
import numpy as np
import psutil
import pytest
import tritonclient.grpc as triton
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha import reflection_pb2
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

from samples import BLUE, COLOUR_LABELS, GREEN, GREY, RED, plain, scene, write_colour_model
from swarmlens import InferenceClient
from swarmlens.launch import ServerProcess


@pytest.fixture
def client(colour_server):
    with triton.InferenceServerClient(colour_server.address) as client:
        yield client


def tensor(name, datatype, values):
    return [triton.InferInput(name, list(values.shape), datatype).set_data_from_numpy(values)]


def crops(*colours):
    return tensor("image", "UINT8", np.array([np.full((16, 16, 3), c) for c in colours], np.uint8))


def files(*images):
    return tensor("encoded", "BYTES", np.array(images, object))


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert [client.is_model_ready(*m) for m in (["colours"], ["colours", "2"], ["x"])] == [
        True,
        False,
        False,
    ]
    assert client.get_server_metadata().name == "swarmlens"
    inputs = client.get_model_metadata("colours").inputs
    assert [(i.name, i.datatype, list(i.shape)) for i in inputs] == [
        ("image", "UINT8", [-1, 16, 16, 3]),
        ("encoded", "BYTES", [-1]),
    ]


@pytest.mark.parametrize("copies", [1, 400])
def test_tensors(client, copies):
    result = client.infer("colours", crops(*[GREEN, GREY] * copies), request_id="7")
    assert result.get_response().id == "7"
    assert result.as_numpy("label")[0] == b"mask"
    assert result.as_numpy("sure").tolist() == [True, False] * copies
    np.testing.assert_allclose(
        result.as_numpy("probabilities")[-2:], [[0, 1, 0], [1 / 3] * 3], atol=1e-3
    )


def test_encoded_images_and_chosen_outputs(client):
    outputs = [triton.InferRequestedOutput("label")]
    result = client.infer("colours", files(plain(BLUE), plain(RED, "PNG")), outputs=outputs)
    assert result.as_numpy("label").tolist() == [b"incorrect_mask", b"no_mask"]
    assert result.as_numpy("probabilities") is None


def test_each_face_is_a_row(face_server, portraits):
    two = scene([(portraits[0], 20, 20, 200), (portraits[1], 350, 200, 150)])
    with triton.InferenceServerClient(face_server.address) as client:
        result = client.infer("faces", files(plain(GREY), two))
        assert client.infer("faces", files(plain(GREY))).as_numpy("box").shape == (0, 4)
        cropped = client.infer("faces", files(two), parameters={"cropped": True})
    assert result.as_numpy("image_index").tolist() == [1, 1]
    assert len(cropped.as_numpy("label")) == 1
    with InferenceClient(face_server.address) as own:
        assert result.as_numpy("box").tolist() == [list(p.box) for p in own.classify(two)]


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        ("other", crops(RED), "NOT_FOUND"),
        ("colours", tensor("image", "FP32", np.zeros((1, 16, 16, 3), np.float32)), "UINT8"),
        ("colours", tensor("image", "UINT8", np.zeros((1, 8, 8, 3), np.uint8)), "16, 16, 3"),
        ("colours", files(plain(RED), b"bad"), "image 1: not a JPEG"),
        ("colours", [], "exactly one input"),
    ],
)
def test_a_bad_request_names_its_fault(client, model, inputs, message):
    with pytest.raises(InferenceServerException, match=message):
        client.infer(model, inputs)


def test_a_stream_answers_in_order_and_outlives_errors(client):
    answers = queue.Queue()
    client.start_stream(lambda result, error: answers.put(result or error))
    requests = [
        files(plain(RED, "PNG", (900, 900))),
        crops(GREEN),
        files(b"bad"),
        files(plain(BLUE)),
    ]
    for number, inputs in enumerate(requests):
        client.async_stream_infer("colours", inputs, parameters={"capture_time": number / 30})
    first, second, error, last = (answers.get() for _ in requests)
    assert [r.as_numpy("label")[0] for r in (first, second, last)] == [
        b"no_mask",
        b"mask",
        b"incorrect_mask",
    ]
    assert "not a JPEG" in error.message()


def test_many_requests_at_once_get_their_own_answers(client):
    wanted = np.random.default_rng(0).integers(0, 3, (300, 2))
    requests = [crops(*[(RED, GREEN, BLUE)[colour] for colour in pair]) for pair in wanted]
    streamed, single = queue.Queue(), queue.Queue()
    client.start_stream(lambda result, error: streamed.put(result or error))
    for number, inputs in enumerate(requests):
        client.async_stream_infer("colours", inputs, request_id=str(number))
        if number < 100:
            client.async_infer(
                "colours",
                inputs,
                lambda result, error: single.put(result or error),
                request_id=str(number),
            )
    in_order = [streamed.get() for _ in requests]
    assert [int(result.get_response().id) for result in in_order] == list(range(300))
    for result in in_order + [single.get() for _ in range(100)]:
        given = result.as_numpy("probabilities").argmax(axis=1)
        assert given.tolist() == wanted[int(result.get_response().id)].tolist()


@pytest.mark.parametrize("options", [(), ("--network-core", "0")])
def test_batches_keep_models_apart_and_leave_no_request_behind(tmp_path, options):
    write_colour_model(tmp_path / "a.onnx")
    write_colour_model(tmp_path / "b.onnx", labels=("r", "g", "b"))
    labels, rng = {"a": COLOUR_LABELS, "b": "rgb"}, np.random.default_rng(0)
    answers = queue.Queue()
    with (
        ServerProcess("inference", tmp_path, *options) as server,
        triton.InferenceServerClient(server.address) as client,
    ):
        client.start_stream(lambda result, error: answers.put(result or error))
        for burst in rng.integers(1, 12, 40):
            wanted = [
                (str(rng.choice(["a", "b"])), rng.integers(0, 3, rng.integers(1, 4)))
                for _ in range(burst)
            ]
            for model, colours in wanted:
                client.async_stream_infer(model, crops(*[(RED, GREEN, BLUE)[c] for c in colours]))
            for model, colours in wanted:
                given = answers.get().as_numpy("label").tolist()
                assert given == [labels[model][colour].encode() for colour in colours]
        # Only the network's threads are held on that core.
        threads = psutil.Process(server.process.pid).threads()
        cores = [os.sched_getaffinity(thread.id) for thread in threads]
        assert cores[0] == ({0} if options else os.sched_getaffinity(0))
        assert cores.count(os.sched_getaffinity(0)) >= len(os.sched_getaffinity(0))


def test_typed_contents_and_lengths_that_lie(colour_server):
    typed = service_pb2.ModelInferRequest(model_name="colours")
    given = typed.inputs.add(name="image", datatype="UINT8", shape=[1, 16, 16, 3])
    given.contents.uint_contents.extend(GREEN * 256)
    lying = service_pb2.ModelInferRequest(
        model_name="colours", raw_input_contents=[b"\xff\xff\0\0ab"]
    )
    lying.inputs.add(name="encoded", datatype="BYTES", shape=[1])
    with grpc.insecure_channel(colour_server.address) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        assert triton.InferResult(stub.ModelInfer(typed)).as_numpy("label")[0] == b"mask"
        with pytest.raises(grpc.RpcError, match="follow its length"):
            stub.ModelInfer(lying)


def test_reflection_answers_under_its_v1_name_too(colour_server):
    with grpc.insecure_channel(colour_server.address) as channel:
        call = channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
        request = reflection_pb2.ServerReflectionRequest(list_services="")
        assert b"swarmlens.v1.InferenceService" in next(call(iter([request.SerializeToString()])))


def test_reflection_describes_every_service(colour_server, search_server):
    described = set()
    for server in (colour_server, search_server):
        with grpc.insecure_channel(server.address) as channel:
            database = ProtoReflectionDescriptorDatabase(channel)
            pool = DescriptorPool(database)
            for name in database.get_services():
                described |= {method.full_name for method in pool.FindServiceByName(name).methods}
    assert described >= {
        "inference.GRPCInferenceService.ModelInfer",
        "swarmlens.v1.InferenceService.StreamFrames",
        "swarmlens.v1.SearchService.CreateSearch",
        "grpc.health.v1.Health.Check",
    }
