"""Puts the inference server together, and stops it without dropping what it has read."""

import asyncio
import gc
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from pathlib import Path

import prometheus_client

from swarmlens.errors import UnavailableError
from swarmlens.v1 import inference_pb2, inference_pb2_grpc
from swarmlens_core.access import Access
from swarmlens_core.hosting import Host, split_address, stop_signal
from swarmlens_core.plugins import load_plugins
from swarmlens_inference import open_inference_registration as registration
from swarmlens_inference.crop_batches import CropBatches
from swarmlens_inference.open_inference import OpenInferenceServicer
from swarmlens_inference.process import pin_to_core, reuse_freed_frames
from swarmlens_inference.registry import Registry
from swarmlens_inference.servicer import InferenceServicer
from swarmlens_inference.streams import Streams
from swarmlens_inference.threads import Threads

_log = logging.getLogger(__name__)

_GRACE_SECONDS = 5


async def serve(
    models: Path,
    *,
    listen: str,
    http: str | None,
    access: Access,
    thread_count: int,
    network_core: int | None,
    metrics: str | None,
    detector_file: Path | None,
    provider: str,
) -> None:
    stopping = stop_signal()
    load_plugins()
    reuse_freed_frames()
    unpin = (lambda: None) if network_core is None else pin_to_core(network_core)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(initializer=unpin))
    async with AsyncExitStack() as stack:
        host = Host(listen, access)
        registry = Registry(models, detector_file, provider)
        threads = Threads(thread_count, unpin)
        stack.callback(threads.close)
        streams = Streams(threads)
        if metrics:
            _serve_metrics(metrics)

        inference_pb2_grpc.add_InferenceServiceServicer_to_server(
            host.calls.around(InferenceServicer(registry, threads, streams)),
            host.server,
        )
        batches = CropBatches(threads, loop_has_core=network_core is not None)
        open_inference = OpenInferenceServicer(registry, threads, streams, batches)
        registration.add_open_inference(host.calls.around(open_inference), host.server)
        own = inference_pb2.DESCRIPTOR.services_by_name["InferenceService"].full_name
        services = [own, registration.SERVICE]

        async def report_health() -> None:
            await host.report_health(services, is_serving=bool(registry.all()))

        await report_health()
        stack.callback(asyncio.create_task(registry.follow_files(report_health)).cancel)
        await host.start(services, registration.reflection_pool())
        web = AsyncExitStack()

        async def stop() -> None:
            streams.stop()
            await asyncio.gather(host.stop(_GRACE_SECONDS), web.aclose())

        stack.push_async_callback(stop)
        if http:
            # aiohttp takes a while to import, so a server without HTTP does not.
            from swarmlens_inference import rest

            routes = rest.classifying_routes(registry, threads)
            routes += rest.open_inference_routes(open_inference, threads)
            site = rest.serving_http(http, access, routes, _GRACE_SECONDS)
            _log.info("HTTP at %s", await web.enter_async_context(site))
        gc.freeze()  # Otherwise each full collection would stall every stream to walk the imports.
        _log.info("listening on %s", host.address)
        await stopping.wait()


def _serve_metrics(address: str) -> None:
    host, port = split_address(address)
    try:
        server, _ = prometheus_client.start_http_server(port, host.strip("[]"))
    except OSError as error:
        raise UnavailableError(f"cannot offer metrics on {address}: {error.strerror}") from None
    _log.info("metrics at http://%s:%d/metrics", host, server.server_port)
