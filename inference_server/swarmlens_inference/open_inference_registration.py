"""Offers the Open Inference Protocol under its public name, to callers and to reflection."""

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2

from swarmlens.v1 import inference_pb2, model_pb2, open_inference_pb2

_PACKAGE = "inference"
_OWN = open_inference_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
SERVICE = f"{_PACKAGE}.{_OWN.name}"


def add_open_inference(servicer: object, server: grpc.aio.Server) -> None:
    handlers = {}
    for method in _OWN.methods:
        streams = method.server_streaming
        make = (
            grpc.stream_stream_rpc_method_handler
            if streams
            else grpc.unary_unary_rpc_method_handler
        )
        handlers[method.name] = make(
            getattr(servicer, method.name),
            message_factory.GetMessageClass(method.input_type).FromString,
            message_factory.GetMessageClass(method.output_type).SerializeToString,
        )
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])


def reflection_pool() -> descriptor_pool.DescriptorPool:
    """A pool of its own, because `tritonclient` claims the same names in the default one."""
    pool = descriptor_pool.DescriptorPool()
    for module in (model_pb2, inference_pb2, health_pb2, reflection_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    own = descriptor_pb2.FileDescriptorProto.FromString(_OWN.file.serialized_pb)
    renamed = text_format.MessageToString(own).replace(own.package, _PACKAGE)
    pool.Add(text_format.Parse(renamed, descriptor_pb2.FileDescriptorProto()))
    return pool
