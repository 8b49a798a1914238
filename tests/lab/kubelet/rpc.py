"""gRPC over unix sockets, from .proto files compiled on first use."""

import re
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

from extender import agent
from tests.lab.process import LabError

Message = Any  # message classes exist only at run time

_compiling = threading.Lock()
# Not up yet, or over the pod-resources API's limit of 100 calls a second.
_RETRIED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED)


class NotFoundError(Exception):
    """Raised by a handler to answer NOT_FOUND."""


@cache
def _compile() -> Any:
    folders = Path(__file__).parent / "protos", Path(agent.__file__).parent
    names = sorted(path.name for folder in folders for path in folder.glob("*.proto"))
    includes = [f"-I{folder}" for folder in folders]
    with tempfile.NamedTemporaryFile() as out:
        if protoc.main(["protoc", *includes, f"--descriptor_set_out={out.name}", *names]):
            raise LabError("protoc failed")
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(out.name).read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return pool


def _methods(service: str) -> Any:
    with _compiling:
        return _compile().FindServiceByName(service).methods_by_name


def _handler(method: Any, function: Callable[[Message], Any]) -> Any:
    request_type = message_factory.GetMessageClass(method.input_type)
    reply_type = message_factory.GetMessageClass(method.output_type)

    def call(request: Message, context: Any) -> Any:
        try:
            return function(request)
        except NotFoundError as error:
            return context.abort(grpc.StatusCode.NOT_FOUND, str(error))

    def encode(fields: Any) -> Any:
        return reply_type(**fields).SerializeToString()

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(call, request_type.FromString, encode)
    return grpc.unary_unary_rpc_method_handler(call, request_type.FromString, encode)


class Server:
    """Serves rpc `FooBar` with `target.foo_bar(request)`, which returns the reply as a dict."""

    def __init__(self, socket: Path, services: Sequence[str], target: object) -> None:
        self._workers = ThreadPoolExecutor(max_workers=4)
        self._server = grpc.server(self._workers)
        for service in services:
            handlers = {
                name: _handler(method, getattr(target, re.sub(r"\B([A-Z])", r"_\1", name).lower()))
                for name, method in _methods(service).items()
            }
            generic = grpc.method_handlers_generic_handler(service, handlers)
            self._server.add_generic_rpc_handlers([generic])
        self._server.add_insecure_port(f"unix:{socket}")
        self._server.start()

    def stop(self) -> None:
        self._server.stop(None).wait()
        self._workers.shutdown()


class Client:
    def __init__(self, socket: Path, service: str) -> None:
        self._service = service
        options = {
            "grpc.default_authority": "localhost",
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 200,
        }
        self._channel = grpc.insecure_channel(f"unix:{socket}", list(options.items()))

    def call(self, name: str, **fields: object) -> Message:
        method = _methods(self._service)[name]
        request = message_factory.GetMessageClass(method.input_type)(**fields).SerializeToString()
        decode = message_factory.GetMessageClass(method.output_type).FromString
        stub = self._channel.unary_unary(f"/{self._service}/{name}", response_deserializer=decode)
        deadline = time.monotonic() + 30
        while True:
            try:
                return stub(request, timeout=30)
            except grpc.RpcError as error:
                if error.code() not in _RETRIED or time.monotonic() > deadline:
                    raise LabError(f"{name}: {error.details()}") from error
                time.sleep(0.01)

    def close(self) -> None:
        self._channel.close()
