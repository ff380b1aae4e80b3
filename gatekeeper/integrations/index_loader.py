"""Open an index and add files to it in the background, while the MCP server handles requests."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import NamedTuple

from gatekeeper.api import Gatekeeper
from gatekeeper.errors import GatekeeperError, StoreError

_logger = logging.getLogger(__name__)


class SearchScope(NamedTuple):
    """An open index and the part of it that may be searched.

    Attributes:
        keeper: The index.
        paths: The absolute paths of the searchable files and directories, or None for all.
    """

    keeper: Gatekeeper
    paths: Sequence[str] | None


class BackgroundIndexLoader:
    """Load a `SearchScope` on a daemon thread, which starts immediately.

    Args:
        open_scope: Opens the index and adds any files. It is called again after a failure.
        timeout: The seconds that `wait_for_scope` waits. The default is below the one minute
            after which MCP clients commonly time out.
    """

    def __init__(self, open_scope: Callable[[], SearchScope], *, timeout: float = 40) -> None:
        self._open_scope, self._timeout = open_scope, timeout
        self._lock = threading.Lock()
        self._future = self._start_loading()

    @property
    def is_running(self) -> bool:
        """Whether loading is still in progress."""
        return not self._future.done()

    def wait_for_scope(self) -> SearchScope:
        """Return the scope once it is loaded. An earlier failure, such as a lock, is retried.

        Raises:
            StoreError: Loading did not finish within `timeout`.
            Exception: Any error that `open_scope` raised.
        """
        with self._lock:
            if self._future.done() and self._future.exception():
                self._future = self._start_loading()
            future = self._future
        if not wait([future], self._timeout).done:
            raise StoreError("The documents are still being indexed. Try again in a minute.")
        return future.result()

    def _start_loading(self) -> Future[SearchScope]:
        future: Future[SearchScope] = Future()

        def load_scope() -> None:
            try:
                future.set_result(self._open_scope())
            except Exception as error:
                _logger.error("error: %s", error, exc_info=not isinstance(error, GatekeeperError))
                future.set_exception(error)

        threading.Thread(target=load_scope, daemon=True).start()
        return future
