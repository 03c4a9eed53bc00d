"""The gRPC server that Unity calls. Each call waits until we have its answer."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue

import grpc

from demotools.errors import DemotoolsError
from demotools.format.generated import unity_pb2 as pb

GOES_ON = 200
_QUIT = pb.UnityMessageProto(header=pb.HeaderProto(status=400)).SerializeToString()
_SERVICE = "communicator_objects.UnityToExternalProto"
_MAX_MESSAGE_BYTES = 2**30


class Link:
    def __init__(self, host: str, port: int) -> None:
        _require_free(host, port)
        self._calls: SimpleQueue[tuple[bytes, grpc.ServicerContext]] = SimpleQueue()
        self._answers: SimpleQueue[bytes | None] = SimpleQueue()
        self._call: grpc.ServicerContext | None = None
        methods = {"Exchange": grpc.unary_unary_rpc_method_handler(self._exchange)}
        self._server = grpc.server(
            ThreadPoolExecutor(1),
            [grpc.method_handlers_generic_handler(_SERVICE, methods)],
            options=[
                ("grpc.so_reuseport", 0),
                ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
            ],
        )
        self._server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        self._server.start()

    def _exchange(self, request: bytes, call: grpc.ServicerContext) -> bytes:
        self._calls.put((request, call))
        answer = self._answers.get()
        if answer is None:  # Closed, for any call that still follows too.
            self._answers.put(None)
        return _QUIT if answer is None else answer

    def receive(self, seconds: float) -> bytes | None:
        try:
            request, self._call = self._calls.get(timeout=seconds)
        except Empty:
            return None
        return request

    def answer(self, message: pb.UnityMessageProto) -> bool:
        """Whether the caller was still there."""
        is_there = self._call is not None and self._call.is_active()
        message.header.status = GOES_ON
        self._answers.put(message.SerializeToString())
        return is_there

    def dismiss(self) -> None:
        """Tell the caller to leave Play mode, and stay open for the next."""
        self._answers.put(_QUIT)

    def close(self) -> None:
        self._answers.put(None)
        self._server.stop(grace=1).wait()


def _require_free(host: str, port: int) -> None:
    """gRPC's own refusal names no cause."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            if sys.platform != "win32":  # A port that was just closed is free.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except (OSError, OverflowError) as error:
        raise DemotoolsError(
            f"Port {port} of {host} cannot be opened for Unity: "
            f"{getattr(error, 'strerror', error)}. "
            "Stop the trainer or program that has it, or choose another with --base-port."
        ) from None
