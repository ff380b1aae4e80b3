"""Utilities shared by all stages: async wrappers, stage timing and progress bars."""

import logging
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from threading import Event
from time import perf_counter
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from gatekeeper.terminal import format_line

if TYPE_CHECKING:
    from concurrent.futures import Future

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_PROGRESS_DELAY_SECONDS = 2
_cancellation_signal: ContextVar["Future[None] | None"] = ContextVar("cancellation", default=None)
stage_clock: ContextVar[Callable[[], float]] = ContextVar("stage clock", default=perf_counter)
"""The clock that `StageTimer` reads, in seconds."""
short_process = Event()
"""Set if the process ends after one question, so that load time matters more than throughput."""


@contextmanager
def open_cancellation_scope() -> Iterator["Future[None]"]:
    """Yield a signal whose `cancel` aborts the model requests that the block's threads send.

    The threads must inherit the block's context. Leaving the block cancels the signal.
    """
    from concurrent.futures import Future

    signal = Future[None]()
    token = _cancellation_signal.set(signal)
    try:
        yield signal
    finally:
        signal.cancel()
        _cancellation_signal.reset(token)


def call_on_cancellation(callback: Callable[[], object]) -> None:
    """Call `callback` when the enclosing cancellation scope, if any, is or has been cancelled."""
    if signal := _cancellation_signal.get():
        signal.add_done_callback(lambda _: callback())


def make_async(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Return a coroutine function that runs the blocking `function` on a worker thread.

    Threads are sufficient because the models and the database release the GIL. Cancelling the
    coroutine closes the thread's requests to model servers, and prevents new ones.
    """

    @wraps(function)
    async def run_in_thread(*args: P.args, **kwargs: P.kwargs) -> T:
        from asyncio import to_thread  # Slow to import, and already loaded by any async caller.

        with open_cancellation_scope():
            return await to_thread(function, *args, **kwargs)

    return run_in_thread


async def iterate_callback_values(
    function: Callable[[Callable[[T], None]], Coroutine[Any, Any, R]],
) -> AsyncGenerator[T | R, None]:
    """Run `function(callback)` as a task. Yield each value passed to `callback`, then its result.

    The task's exception is raised after the earlier values. Closing the generator cancels the
    task, and waits for it to end. `function` must not pass None.
    """
    import asyncio

    queue: asyncio.Queue[T | None] = asyncio.Queue()

    def end_queue(finished_task: "asyncio.Task[R]") -> None:
        queue.put_nowait(None)
        if not finished_task.cancelled():
            finished_task.exception()  # asyncio logs an exception that nothing retrieves.

    task = asyncio.create_task(function(queue.put_nowait))
    task.add_done_callback(end_queue)
    try:
        while (value := await queue.get()) is not None:
            yield value
        yield task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task])


class StageTimer:
    """Accumulates wall-clock time by stage name in `seconds`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._read_clock = stage_clock.get()
        self._start_time = self._read_clock()

    def measure_remainder(self, name: str) -> dict[str, float]:
        """Return `seconds`, plus the time since construction that is in no stage as `name`."""
        remainder = self._read_clock() - self._start_time - sum(self.seconds.values())
        return self.seconds | {name: self.seconds.get(name, 0) + remainder}

    @contextmanager
    def measure_stage(self, name: str) -> Iterator[None]:
        """Add the duration of the `with` block to `seconds[name]`."""
        start = self._read_clock()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + self._read_clock() - start


def track_progress(items: Iterable[T], description: str, unit: str) -> Iterable[T]:
    """Show a progress bar on stderr while `items` is iterated.

    The bar appears only if the `gatekeeper` logger is enabled for INFO, as on the command line.

    Args:
        items: The items to iterate over.
        description: The label before the bar.
        unit: The plural noun for the items, such as "batches".

    Returns:
        An iterable that yields the same items.
    """
    if not logging.getLogger("gatekeeper").isEnabledFor(logging.INFO):
        return items
    return _iterate_with_progress(items, description, unit)


def _iterate_with_progress(items: Iterable[T], description: str, unit: str) -> Iterator[T]:
    """Yield `items`. tqdm is imported only once the bar is due, since that takes 30 ms."""
    iterator, done_count = iter(items), 0
    due_time = perf_counter() + _PROGRESS_DELAY_SECONDS
    for item in iterator:
        yield item
        done_count += 1
        if perf_counter() >= due_time:
            break
    else:
        return
    from tqdm import tqdm

    yield from tqdm(
        iterator,
        format_line(description),
        total=len(items) if isinstance(items, Sized) else None,
        initial=done_count,
        unit=f" {unit}",
        mininterval=0.2 if sys.stderr.isatty() else 10,
        leave=False,
    )
