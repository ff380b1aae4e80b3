"""Tests for batching across concurrent requests. Integers stand in for token sequences."""

from threading import Event

import pytest

from gatekeeper.inference.request_batching import RequestBatcher

TIMEOUT_SECONDS = 30


@pytest.fixture
def busy_batcher():
    """Return a batcher that is inside a call, the event that ends the call, and later batches."""
    started, released, batches = Event(), Event(), []

    def run_batch(numbers):
        if not started.is_set():
            started.set()
            released.wait(TIMEOUT_SECONDS)
        else:
            batches.append(numbers)
        return [12 // number for number in numbers]

    batcher = RequestBatcher(run_batch)
    batcher.submit_sequences([1])
    assert started.wait(TIMEOUT_SECONDS)
    return batcher, released, batches


def test_batcher_with_queued_requests_runs_one_batch(busy_batcher):
    batcher, released, batches = busy_batcher
    futures = [batcher.submit_sequences(numbers) for numbers in ([1, 2], [], [3])]
    released.set()
    assert [future.result(TIMEOUT_SECONDS) for future in futures] == [[12, 6], [], [4]]
    assert batches == [[1, 2, 3]]


def test_batcher_with_invalid_request_fails_only_that_request(busy_batcher):
    batcher, released, _ = busy_batcher
    before, invalid, after = (batcher.submit_sequences([number]) for number in (2, 0, 3))
    released.set()
    assert isinstance(invalid.exception(TIMEOUT_SECONDS), ZeroDivisionError)
    assert (before.result(TIMEOUT_SECONDS), after.result(TIMEOUT_SECONDS)) == ([6], [4])


def test_batcher_with_cancelled_request_skips_only_that_request(busy_batcher):
    batcher, released, batches = busy_batcher
    cancelled, remaining = batcher.submit_sequences([2]), batcher.submit_sequences([3])
    assert cancelled.cancel()
    released.set()
    assert remaining.result(TIMEOUT_SECONDS) == [4]
    assert batches == [[3]]


def test_batcher_with_long_queue_limits_batch_size(busy_batcher):
    batcher, released, batches = busy_batcher
    futures = [batcher.submit_sequences([1] * 300) for _ in range(3)]
    released.set()
    assert all(future.result(TIMEOUT_SECONDS) == [12] * 300 for future in futures)
    assert [len(batch) for batch in batches] == [600, 300]
