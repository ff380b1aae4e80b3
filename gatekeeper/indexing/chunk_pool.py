"""Read and chunk many sources on several cores.

The workers are plain subprocesses: `multiprocessing` would either fork a process that has threads,
or import the caller's main module again.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue

from gatekeeper.chunking.document import Document, Upload
from gatekeeper.indexing import chunk_worker
from gatekeeper.indexing.chunk_worker import (
    ChunkedSource,
    ChunkRequest,
    chunk_source,
    get_source_path,
)
from gatekeeper.inference.runtime import count_cpu_cores
from gatekeeper.settings import Settings

BYTES_PER_WORKER = 750_000
"""Chunking this much text takes about as long as starting a worker."""
_MAX_WORKERS = 8
# A worker returns all the chunks of a source at once. Larger sources are streamed in this process.
_MAX_SOURCE_BYTES = 4_000_000
_MAX_PREFETCHED_BYTES = 16_000_000
_MAX_PREFETCHED_SOURCES = 1000


def chunk_sources(
    requests: Sequence[ChunkRequest], settings: Settings
) -> Generator[ChunkedSource, None, None]:
    """Yield the result of `chunk_source` for each of `requests`, in order.

    Args:
        requests: The sources. One that a worker fails on is chunked again in this process.
        settings: Supplies the chunk size and the file size limits.
    """
    sizes = [_get_size(request.source) for request in requests]
    small_sizes = [size for size in sizes if size <= _MAX_SOURCE_BYTES]
    worker_count = min(
        count_cpu_cores(), _MAX_WORKERS, len(small_sizes), sum(small_sizes) // BYTES_PER_WORKER
    )
    if worker_count < 2:
        yield from (chunk_source(request, settings) for request in requests)
        return
    with ExitStack() as stack:
        executor = ThreadPoolExecutor(worker_count, thread_name_prefix="gatekeeper-chunking")
        stack.callback(executor.shutdown, cancel_futures=True)
        idle_workers = SimpleQueue[_Worker]()
        for _ in range(worker_count):
            worker = _Worker()
            stack.callback(worker.stop)
            idle_workers.put(worker)

        def run_request(request: ChunkRequest, size: int) -> ChunkedSource | None:
            worker = idle_workers.get()
            try:
                return worker.run_request(request, settings) if size <= _MAX_SOURCE_BYTES else None
            finally:
                idle_workers.put(worker)

        futures: deque[Future[ChunkedSource | None]] = deque()
        next_index = prefetched_bytes = 0
        for index, request in enumerate(requests):
            while (
                next_index < min(len(requests), index + _MAX_PREFETCHED_SOURCES)
                and prefetched_bytes < _MAX_PREFETCHED_BYTES
            ):
                futures.append(
                    executor.submit(run_request, requests[next_index], sizes[next_index])
                )
                prefetched_bytes += sizes[next_index]
                next_index += 1
            prefetched_bytes -= sizes[index]
            yield futures.popleft().result() or chunk_source(request, settings)


def _get_size(source: Document | Upload | Path) -> int:
    if isinstance(source, Document):
        return len(source.text)
    try:
        return get_source_path(source).stat().st_size
    except OSError:  # Reading it reports the error.
        return 0


class _Worker:
    """A `chunk_worker` process. If it cannot start or it dies, its requests return None."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        with suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", chunk_worker.__name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )

    def run_request(self, request: ChunkRequest, settings: Settings) -> ChunkedSource | None:
        process = self._process
        if not (process and process.stdin and process.stdout):
            return None
        try:
            process.stdin.write(pickle.dumps((request, settings)))
            process.stdin.flush()
            response = pickle.load(process.stdout)
        except Exception:  # A closed pipe, a truncated response, or a source that has no pickle.
            self._process = None
            _stop_process(process)
            return None
        return ChunkedSource(*response) if response else None

    def stop(self) -> None:
        if process := self._process:
            _stop_process(process)


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()
