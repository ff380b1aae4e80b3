"""Reuses model results across several pipeline runs, and records the time that this saves."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar

from gatekeeper.runtime import stage_clock

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class InferenceMemo:
    """The model results computed inside one `memoize_inference` block.

    Attributes:
        results: Maps a model and an input's `repr` to the result and its share of the batch's
            duration in seconds.
        seconds_saved: The total original duration of the results that were reused.
    """

    results: dict[tuple[Hashable, str], tuple[Any, float]] = field(default_factory=dict)
    seconds_saved: float = 0.0


_active_memo: ContextVar[InferenceMemo | None] = ContextVar("inference memo", default=None)


@contextmanager
def memoize_inference() -> Iterator[None]:
    """Run each model at most once per distinct input inside the block.

    A `StageTimer` adds the original duration of a reused result to the stage that reused it.
    """
    memo = InferenceMemo()
    token = _active_memo.set(memo)
    clock_token = stage_clock.set(lambda: perf_counter() + memo.seconds_saved)
    try:
        yield
    finally:
        stage_clock.reset(clock_token)
        _active_memo.reset(token)


def compute_memoized(
    model: Hashable, items: Sequence[Item], compute: Callable[[Sequence[Item]], list[Result]]
) -> list[Result]:
    """Return `compute(items)`, reusing the results of an enclosing `memoize_inference` block.

    Args:
        model: Identifies the model in the memo.
        items: The inputs, which are compared by `repr`.
        compute: Maps a batch of inputs to one result each. It gets only the uncached inputs.
    """
    if (memo := _active_memo.get()) is None:
        return compute(items)
    keys = [(model, repr(item)) for item in items]
    memo.seconds_saved += sum(memo.results[key][1] for key in set(keys) if key in memo.results)
    uncached = {key: item for key, item in zip(keys, items, strict=True) if key not in memo.results}
    if uncached:
        start_time = perf_counter()
        results = compute(list(uncached.values()))
        seconds_per_char = (perf_counter() - start_time) / sum(len(text) for _, text in uncached)
        for key, result in zip(uncached, results, strict=True):
            memo.results[key] = result, seconds_per_char * len(key[1])
    return [memo.results[key][0] for key in keys]
