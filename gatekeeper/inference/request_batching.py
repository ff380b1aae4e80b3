"""Combines the sequences of concurrent requests into shared forward passes."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from gatekeeper.inference.sequences import BatchRunner, SequenceOutputs, TokenSequence

# No further request joins a batch of this many sequences, which bounds the latency of the first.
_MAX_SHARED_SEQUENCES = 512


class _Request(NamedTuple):
    sequences: Sequence[TokenSequence]
    future: Future[list[SequenceOutputs]]


class RequestBatcher:
    """Calls `run_batch` on one worker thread, with all the requests that are queued by then.

    It never waits for more requests: those that arrive during one call share the next call.
    """

    def __init__(self, run_batch: BatchRunner) -> None:
        self._run_batch = run_batch
        self._queue: deque[_Request] = deque()
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="gatekeeper-gpu")

    def submit_sequences(self, sequences: Sequence[TokenSequence]) -> Future[list[SequenceOutputs]]:
        """Queue `sequences`. Cancelling the returned future affects no other request."""
        request = _Request(sequences, Future())
        self._queue.append(request)
        self._worker.submit(self._run_queued_requests)
        return request.future

    def _run_queued_requests(self) -> None:
        requests, sequence_count = [], 0
        while self._queue and sequence_count < _MAX_SHARED_SEQUENCES:
            request = self._queue.popleft()
            if request.future.set_running_or_notify_cancel():
                requests.append(request)
                sequence_count += len(request.sequences)
        if requests:
            self._run_requests(requests)

    def _run_requests(self, requests: Sequence[_Request]) -> None:
        sequences = [sequence for request in requests for sequence in request.sequences]
        try:
            outputs = iter(self._run_batch(sequences))
        except Exception as error:
            if len(requests) == 1:
                requests[0].future.set_exception(error)
                return
        else:
            for request in requests:
                request.future.set_result(list(islice(outputs, len(request.sequences))))
            return
        # Retry separately, so that only the request that caused the error receives it.
        for request in requests:
            self._run_requests([request])
