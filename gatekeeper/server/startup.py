"""Start the server: validate the address, load the models, then accept requests."""

import gc
import logging
import socket
import sys
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from urllib.parse import urlsplit

import uvicorn

from gatekeeper.api import Gatekeeper
from gatekeeper.errors import EmptyIndexError, InputError
from gatekeeper.llm.endpoint import is_loopback
from gatekeeper.scoring.cross_encoders import CrossEncoderModel
from gatekeeper.scoring.embedded import EmbeddedScorer
from gatekeeper.server.app import create_app
from gatekeeper.server.connections import TimeoutProtocol, raise_open_file_limit
from gatekeeper.server.service import Service
from gatekeeper.server.watcher import PathWatcher
from gatekeeper.storage.records import DocumentFilter
from gatekeeper.text.tokens import load_encoding

_SHUTDOWN_TIMEOUT_SECONDS = 30
# A model thread needs the GIL several times per sequence. With the default of 5 ms, its core idles
# that long each time while another request runs Python code.
_SWITCH_INTERVAL_SECONDS = 0.0005
_logger = logging.getLogger(__name__)


def run_server(
    keeper: Gatekeeper,
    host: str,
    port: int,
    *,
    watcher: PathWatcher | None = None,
    suggested_questions: Mapping[str, str] | None = None,
) -> None:
    """Serve HTTP until the process is interrupted or terminated.

    Args:
        keeper: The index to serve. Its settings also configure the server.
        host: The address to bind. Any address other than loopback requires an API key.
        port: The TCP port, or 0 for any free port.
        watcher: Indexes the served paths. It is started once the address is bound.
        suggested_questions: The id of the document that answers each question for the web page.

    Raises:
        InputError: The API keys are invalid or missing for `host`, an upstream is this server
            itself, or the address cannot be bound.
    """
    app = create_app(keeper)
    service: Service = app.state.service
    service.watcher, service.suggested_questions = watcher, suggested_questions or {}
    if not service.api_keys and not is_loopback(host):
        raise InputError(
            f"Other machines could reach {host or 'every address'}, and there is no API key. "
            "Set GATEKEEPER_SERVER_KEY or --keys-file, or leave --host at 127.0.0.1."
        )
    upstreams = {
        "upstream": service.openai_upstream.endpoint,
        "Anthropic upstream": service.anthropic_upstream.endpoint,
    }
    for name, upstream in upstreams.items():
        if upstream and upstream.is_loopback and urlsplit(upstream.url).port == port:
            raise InputError(
                f"The {name} at {upstream.host} would be this server itself. Choose another "
                f"--port, or point {upstream.role.url_option} at the model server."
            )
    raise_open_file_limit()
    with (
        _create_listener(host, port) as listener,
        watcher.run_in_background() if watcher else nullcontext(),
    ):
        _preload_models(keeper)
        gc.freeze()  # Full collections would otherwise scan every imported module.
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        url_host, bound_port = f"[{host}]" if ":" in host else host, listener.getsockname()[1]
        _logger.info("Serving %s at http://%s:%d", keeper.location, url_host, bound_port)
        for name, upstream in upstreams.items():
            _logger.info("The %s is %s.", name, upstream.url if upstream else "not set")
        config = uvicorn.Config(
            app,
            http=TimeoutProtocol,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=keeper.settings.client_timeout,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        uvicorn.Server(config).run([listener])


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error}. Check --host and --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _preload_models(keeper: Gatekeeper) -> None:
    """Load the tokenizer, the chat client and the local models before the first request."""
    load_encoding()
    _ = keeper.answer_generator.client  # Importing httpx2 later would block every open request.
    # A server that only proxies has an empty index, and so downloads no model.
    with suppress(EmptyIndexError):
        chunks = keeper.create_retriever(DocumentFilter()).search_hybrid("ready", limit=1)
        if not (settings := keeper.settings).reranker_url:
            EmbeddedScorer(settings, CrossEncoderModel(settings)).score_chunks("ready", chunks)
