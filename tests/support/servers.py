"""Fixtures for a real Ollama, a real Valkey, and a scripted OpenAI-compatible model server."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson
import pytest

from support.paths import SCRIPT_DIRECTORY

START_OLLAMA_SCRIPT = SCRIPT_DIRECTORY / "start-ollama.sh"
OLLAMA_START_TIMEOUT_SECONDS = 600
# Copied before any fixture overrides the home and cache directories.
USER_ENVIRONMENT = dict(os.environ)


def require_program(program: str) -> None:
    """Skip the test, or fail it in CI, if `program` is not on PATH."""
    if not shutil.which(program):
        skip_or_fail(f"{program} is not on PATH")


def skip_or_fail(reason: str) -> None:
    """Skip the test with `reason`, or fail it in CI, where every server must be installed."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def find_free_port() -> int:
    """Return an unused TCP port on the loopback interface."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass(frozen=True)
class ValkeyServer:
    """A running Valkey server. `url` includes the password."""

    url: str
    password: str
    process: subprocess.Popen


@pytest.fixture
def valkey(tmp_path):
    """Yield a real, empty `ValkeyServer` that requires a password."""
    require_program("valkey-server")
    port, password = find_free_port(), "hunter2-of-the-cache"
    options = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", password, "--save", ""]
    with subprocess.Popen(
        ["valkey-server", *options], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            if not any("Ready to accept connections" in line for line in server.stdout):
                pytest.fail("Valkey did not start")
            yield ValkeyServer(f"redis://:{password}@127.0.0.1:{port}/0", password, server)
        finally:
            server.kill()


@pytest.fixture(scope="session")
def ollama_url(tmp_path_factory):
    """Yield the base URL of a real Ollama whose only model is the 4-bit SmolLM2-360M."""
    yield from _run_ollama("smollm2-360m", tmp_path_factory)


@pytest.fixture(scope="session")
def ollama_embedder_url(tmp_path_factory):
    """Yield the base URL of a real Ollama whose only model, all-minilm, is all-MiniLM-L6-v2."""
    yield from _run_ollama("all-minilm", tmp_path_factory)


def _run_ollama(model_name: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    require_program("ollama")
    port = find_free_port()
    log_path = tmp_path_factory.mktemp("ollama") / "log"
    with log_path.open("wb") as log_file:
        server = subprocess.Popen(
            ["bash", START_OLLAMA_SCRIPT, str(port), model_name],
            env=USER_ENVIRONMENT | {"PYTHON": sys.executable},
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    try:
        url = f"http://127.0.0.1:{port}/v1"
        deadline = time.monotonic() + OLLAMA_START_TIMEOUT_SECONDS
        while url.encode() not in log_path.read_bytes():
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail(
                    f"Ollama did not start:\n{log_path.read_text(errors='replace')[-3000:]}"
                )
            time.sleep(0.1)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


@pytest.fixture
def closed_url():
    """Yield a base URL that refuses connections: its port is bound but not listening."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_socket.getsockname()[1]}/v1"


@pytest.fixture
def scripted_server():
    """Yield a running `ScriptedServer`."""
    with run_scripted_server() as server:
        yield server


@contextmanager
def run_scripted_server() -> Iterator["ScriptedServer"]:
    """Run a `ScriptedServer` until the context exits."""
    server = ScriptedServer()
    thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
    thread.start()
    try:
        yield server
    finally:
        server.shutdown_event.set()
        server.shutdown()
        thread.join()
        server.server_close()


@dataclass(frozen=True)
class ReceivedRequest:
    """An HTTP request that a `ScriptedServer` received. Header names are in lower case."""

    path: str
    headers: dict[str, str]
    raw: bytes
    connection: socket.socket

    @cached_property
    def body(self) -> dict:
        """The request body, parsed as JSON."""
        return orjson.loads(self.raw or b"{}")

    @property
    def prompt(self) -> str:
        """The content of the last chat message."""
        return self.body["messages"][-1]["content"]


@dataclass(frozen=True)
class ScriptedResponse:
    """An HTTP response whose body is sent as one write for each item of `parts`."""

    parts: Iterable[bytes]
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()


def encode_event(**fields) -> bytes:
    """Encode `fields` as the JSON data of one server-sent event."""
    return b"data: " + orjson.dumps(fields) + b"\n\n"


def build_stream_response(
    *deltas: str, finish: str | None = "stop", logprobs=None, **final_fields
) -> ScriptedResponse:
    """Build a streamed chat completion.

    Args:
        *deltas: The text of each content event.
        finish: The finish reason. With None, the stream ends without its final events.
        logprobs: The token log-probabilities, sent with the finish reason.
        **final_fields: Fields of the last event, which has no choices, such as `usage`.
    """
    parts = [encode_event(choices=[{"delta": {"content": delta}}]) for delta in deltas]
    if finish:
        final_choice = {"delta": {}, "finish_reason": finish, "logprobs": {"content": logprobs}}
        parts += [
            encode_event(choices=[final_choice]),
            encode_event(choices=[], **final_fields),
            b"data: [DONE]\n\n",
        ]
    return ScriptedResponse(parts)


def build_error_response(status: int, message: str) -> ScriptedResponse:
    """Build an OpenAI-style error response with the HTTP `status` and `message`."""
    return ScriptedResponse([orjson.dumps({"error": {"message": message}})], status)


class ScriptedServer(ThreadingHTTPServer):
    """Responds to POST requests with `script(request)`, and records all requests in `received`."""

    request_queue_size = 128
    daemon_threads = False

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}/v1"
        self.models = ["scripted"]
        self.shutdown_dates: dict[str, object] = {}
        self.script: Callable[[ReceivedRequest], ScriptedResponse] = lambda request: (
            build_stream_response("Hello.")
        )
        self.received: list[ReceivedRequest] = []
        self.shutdown_event = threading.Event()

    def hang(self, request: ReceivedRequest) -> ScriptedResponse:
        """Block until the server shuts down. Assign it to `script` to cause a read timeout."""
        self.shutdown_event.wait()
        return ScriptedResponse([])


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self._record_request(b"")
        self._send_scripted_response(
            ScriptedResponse(
                [
                    orjson.dumps(
                        {
                            "data": [
                                {"id": name, "shutdown_date": self.server.shutdown_dates.get(name)}
                                for name in self.server.models
                            ]
                        }
                    )
                ]
            )
        )

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self._send_scripted_response(self.server.script(self._record_request(body)))

    def _record_request(self, body: bytes) -> ReceivedRequest:
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = ReceivedRequest(self.path, headers, body, self.connection)
        self.server.received.append(request)
        return request

    def _send_scripted_response(self, response: ScriptedResponse) -> None:
        with suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in response.headers:
                self.send_header(name, value)
            self.end_headers()
            for part in response.parts:
                self.wfile.write(part)

    def log_message(self, *arguments) -> None:
        pass
