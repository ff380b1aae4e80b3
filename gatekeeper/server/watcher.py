"""Keep the index in sync with the files and directories of `gatekeeper serve PATH`."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gatekeeper.api import Gatekeeper
from gatekeeper.errors import GatekeeperError
from gatekeeper.indexing.report import IndexReport
from gatekeeper.readers.files import walk_files
from gatekeeper.server.errors import log_traceback
from gatekeeper.storage.freshness import build_stat_signature
from gatekeeper.storage.source_patterns import is_path_within

_MIN_POLL_SECONDS = 2.0
_POLL_SECONDS_PER_SCAN_SECOND = 20  # Scanning then takes about 5% of the time.
_RETRY_SECONDS = 10.0
_STARTUP_TIMEOUT_SECONDS = 10.0
_logger = logging.getLogger(__name__)


class PathWatcher:
    """Indexes `roots` on a thread whenever a file in them is added, edited or deleted.

    It polls, because file system events are not delivered from network and container mounts.

    Args:
        keeper: The index to update.
        roots: The absolute paths of the files and directories.
        on_report: Called on that thread with the report of each indexing run.

    Attributes:
        is_indexing: Whether an indexing run is in progress.
        error: Why the last run failed as a whole, or "".
        skipped: The number of files that the last run skipped, for each reason.
    """

    def __init__(
        self, keeper: Gatekeeper, roots: Sequence[Path], on_report: Callable[[IndexReport], None]
    ) -> None:
        self._keeper = keeper
        self._roots = roots
        self._on_report = on_report
        self._indexed_signatures: dict[str, str] | None = None
        self._first_run_event = threading.Event()
        self._stop_event = threading.Event()
        self.is_indexing = False
        self.error = ""
        self.skipped: Counter[str] = Counter()

    def is_watching(self, document_id: str) -> bool:
        """Return whether `document_id` is an existing file, which a run would index again."""
        is_within_roots = any(is_path_within(document_id, str(root)) for root in self._roots)
        with suppress(OSError):
            return is_within_roots and Path(document_id).exists()
        return False

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Watch during the block, which starts after the first run or a timeout of 10 seconds."""
        # The thread is not joined: a run can take minutes, and the index is crash-safe.
        threading.Thread(target=self._run_worker, name="gatekeeper-watcher", daemon=True).start()
        try:
            self._first_run_event.wait(_STARTUP_TIMEOUT_SECONDS)
            yield
        finally:
            self._stop_event.set()

    def _run_worker(self) -> None:
        delay = 0.0
        while not self._stop_event.wait(delay):
            try:
                delay = self._sync_index()
                self.error = ""
            except Exception as error:
                self._record_error(error)
                delay = _RETRY_SECONDS
            self._first_run_event.set()

    def _sync_index(self) -> float:
        """Index the roots if a file has changed, and return the seconds until the next scan."""
        start_time = time.monotonic()
        signatures = self._scan_files()
        scan_seconds = time.monotonic() - start_time
        if signatures != self._indexed_signatures:
            self.is_indexing = True
            try:
                report = self._keeper.add(self._roots, embed="later")
            finally:
                self.is_indexing = False
            self._indexed_signatures, self.skipped = signatures, report.skipped
            self._on_report(report)
        return max(_MIN_POLL_SECONDS, scan_seconds * _POLL_SECONDS_PER_SCAN_SECOND)

    def _scan_files(self) -> dict[str, str]:
        """Return the stat signature of each file, and the error of each unlistable directory."""
        signatures: dict[str, str] = {}
        for root in self._roots:
            for path in walk_files(root, None, Counter(), signatures):
                with suppress(OSError):
                    # The signature of a very recent edit is empty. The fallback forces a rerun.
                    signatures[str(path)] = build_stat_signature(path.stat()) or str(time.time())
        return signatures

    def _record_error(self, error: Exception) -> None:
        """Set `self.error`, and log it unless the previous run failed with the same message."""
        is_expected = isinstance(error, GatekeeperError)
        message = str(error) if is_expected else "Internal error. The server log has the traceback."
        if message != self.error:
            if is_expected:
                _logger.error("Indexing failed: %s", message)
            else:
                log_traceback(error, "Indexing failed")
        self.error = message
