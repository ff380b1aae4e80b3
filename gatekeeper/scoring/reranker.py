"""The `Reranker` protocol, and the validation of its results."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from threading import Lock
from typing import Any, Protocol
from uuid import uuid4

from cachetools import LRUCache, cached

from gatekeeper.errors import InputError, ModelError
from gatekeeper.settings import Settings


class Reranker(Protocol):
    """A user's relevance model, which replaces the local cross-encoders.

    It may have a `name`, under which its calibration is stored for later processes.
    """

    def score_texts(self, query: str, texts: list[str], /) -> Iterable[Any]:
        """Return one number for each of `texts`, on any scale. Higher means more relevant."""


def require_reranker(reranker: object) -> None:
    """Raise `InputError` unless `reranker` is None or has a `score_texts` method."""
    if reranker is not None and not callable(getattr(reranker, "score_texts", None)):
        raise InputError(
            f"reranker is a {type(reranker).__name__}, but must be an object with the method "
            "score_texts(query, texts). For a server, set reranker_url."
        )


def get_reranker_identity(settings: Settings, reranker: Reranker | None) -> str:
    """Return what identifies `reranker`, or else the server of `settings`, in cache keys."""
    if reranker is not None:
        return _register_object(reranker)[0]
    return f"{settings.reranker_url} {settings.reranker_model}" if settings.reranker_url else ""


@cached(LRUCache(4), key=id, lock=Lock())
def _register_object(reranker: Reranker) -> tuple[str, Reranker]:
    """Return a unique token, and `reranker` so that its `id` is not reused while cached."""
    return uuid4().hex, reranker


def validate_scores(result: object, text_count: int, name: str) -> list[float]:
    """Return `result` as floats, or raise `ModelError` unless it has `text_count` finite numbers.

    Args:
        result: What the reranker returned.
        text_count: The number of texts that it received.
        name: How the error message refers to the reranker.
    """
    if not isinstance(result, Iterable) or isinstance(result, str | bytes | Mapping):
        raise ModelError(
            f"The {name} returned {reprlib.repr(result)}, but must return a list of scores."
        )
    values: Sequence[Any] = result.tolist() if hasattr(result, "tolist") else list(result)
    if len(values) != text_count:
        raise ModelError(
            f"The {name} returned {len(values)} scores for {text_count} texts. "
            "It must return one score for each text."
        )
    for index, value in enumerate(values):
        if not is_finite_number(value):
            raise ModelError(
                f"The {name} returned the score {reprlib.repr(value)} for the text at index "
                f"{index}, but a score must be a finite number."
            )
    return list(map(float, values))


def is_finite_number(value: Any) -> bool:
    """Return whether `value` is a number other than NaN and infinity."""
    with suppress(TypeError, ValueError, OverflowError):
        return math.isfinite(value)
    return False
