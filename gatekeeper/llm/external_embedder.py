"""The user's embedder, an object or a server, with validation of the vectors that it returns."""

import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError
from functools import cached_property, partial
from inspect import iscoroutinefunction
from typing import Any, Protocol

import numpy as np

from gatekeeper.errors import GatekeeperError, InputError, ModelError
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.inference.similarity_scale import SimilarityScale, measure_scale
from gatekeeper.settings import Settings
from gatekeeper.text.masking import Masker

_MAX_TEXTS_PER_CALL = 256
logger = logging.getLogger(__name__)


class TextEmbedder(Protocol):
    """An embedder that replaces the local ones. Several threads may call it at once."""

    @property
    def name(self) -> str:
        """Identifies the model. An index records it, and refuses an embedder with another name."""

    def embed_texts(self, texts: list[str], is_query: bool = False) -> Iterable[Any]:
        """Return one vector for each of `texts`, as lists or arrays, normalized or not.

        `is_query` is true for questions, and false for the text of documents.
        """


class ExternalEmbedder:
    """Masks the input of a `TextEmbedder`, and validates and normalizes its vectors.

    Args:
        embedder: The user's object, or the client of a server.
        mask: Whether to mask credentials in the texts.

    Attributes:
        dimensions: The required size of a vector: that of the index, or else the first result's.
    """

    def __init__(self, embedder: TextEmbedder, *, mask: bool) -> None:
        self._embedder = embedder
        self.masks_credentials = mask
        self.dimensions: int | None = None

    @property
    def name(self) -> str:
        """The model's name. Reading it raises `ModelError` if a server cannot supply it."""
        return self._embedder.name

    @cached_property
    def scale(self) -> SimilarityScale:
        """The scale of the model's cosines, which is measured on first use."""
        return measure_scale(partial(self.embed_texts, allow_zero=True))

    def embed_texts(
        self, texts: Sequence[str], *, is_query: bool = False, allow_zero: bool = False
    ) -> FloatArray:
        """Return a matrix with one unit vector for each of `texts`, which must not be empty.

        Args:
            texts: The texts to embed.
            is_query: Whether the texts are questions.
            allow_zero: Whether a zero vector is returned as it is, since nothing stores it.

        Raises:
            ModelError: The embedder fails, or returns invalid vectors.
        """
        if self.masks_credentials:
            # With a shared masker, a text's vector would depend on the other texts.
            maskers = [Masker() for _ in texts]
            texts = list(map(Masker.mask_text, maskers, texts))
            log_masked_secrets(masker.secrets for masker in maskers)
        batches = (
            list(texts[start : start + _MAX_TEXTS_PER_CALL])
            for start in range(0, len(texts), _MAX_TEXTS_PER_CALL)
        )
        return np.concatenate([self._embed_batch(batch, is_query, allow_zero) for batch in batches])

    def _embed_batch(self, texts: list[str], is_query: bool, allow_zero: bool) -> FloatArray:
        text_count = len(texts)
        try:
            result = self._embedder.embed_texts(texts, is_query=is_query)
            rows = list(result) if isinstance(result, Iterable) else None
        except (GatekeeperError, CancelledError):
            raise
        except Exception as error:
            raise self._build_error(f"raised {type(error).__name__}: {error}") from error
        if rows is None:
            raise self._build_error(f"returned {type(result).__name__}, not a list of vectors")
        if len(rows) != text_count:
            raise self._build_error(f"returned {len(rows)} vectors for {text_count} texts")
        dimensions, vectors = self.dimensions, []
        for index, row in enumerate(rows):
            vectors.append(self._normalize_vector(row, f"texts[{index}]", dimensions, allow_zero))
            dimensions = len(vectors[-1])
        self.dimensions = dimensions
        return np.array(vectors)

    def _normalize_vector(
        self, row: Any, text_name: str, dimensions: int | None, allow_zero: bool
    ) -> FloatArray:
        try:
            vector = np.asarray(row, np.float64)
        except (TypeError, ValueError, OverflowError, RuntimeError) as error:
            raise self._build_error(f"returned no numbers for {text_name}: {error}") from None
        if vector.ndim != 1 or not vector.size:
            problem = f"an array of shape {vector.shape} for {text_name}, not a vector"
        elif dimensions not in (None, vector.size):
            problem = (
                f"a vector of {vector.size} dimensions for {text_name}, "
                f"but its earlier vectors have {dimensions}"
            )
        elif len(indexes := np.flatnonzero(~np.isfinite(vector))):
            value = "NaN" if np.isnan(vector[indexes[0]]) else vector[indexes[0]]
            problem = f"{value} at index {indexes[0]} of the vector for {text_name}"
        elif vector.any():
            vector = vector / np.abs(vector).max()  # The squares could overflow or underflow.
            unit_vector: FloatArray = (vector / np.linalg.norm(vector)).astype(np.float32)
            return unit_vector
        elif allow_zero:
            return vector.astype(np.float32)
        else:
            problem = f"a zero vector for {text_name}, which has no cosine similarity"
        raise self._build_error(f"returned {problem}")

    def _build_error(self, problem: str) -> ModelError:
        return ModelError(
            f"The embedder {self.name!r} {problem.rstrip('.')}. "
            "Check the model: it must give each text one vector, always of the same size."
        )


def create_external_embedder(
    settings: Settings, embedder: TextEmbedder | None = None
) -> ExternalEmbedder | None:
    """Return `embedder`, else the one at `settings.embedder_url`, else None. No request is sent.

    Raises:
        InputError: `embedder` does not implement `TextEmbedder`, or the URL or key is invalid.
    """
    if embedder is not None:
        _validate_embedder(embedder)
        return ExternalEmbedder(embedder, mask=settings.mask)  # It may send its texts anywhere.
    if not settings.embedder_url:
        return None
    from gatekeeper.llm.http_embedder import HttpEmbedder

    http_embedder = HttpEmbedder(settings)
    is_loopback = http_embedder.client.endpoint.is_loopback
    return ExternalEmbedder(http_embedder, mask=settings.mask and not is_loopback)


def log_masked_secrets(secret_sets: Iterable[Iterable[str]]) -> None:
    """Log the number of distinct credentials in `secret_sets`, unless there is none."""
    masker = Masker(set[str]().union(*secret_sets))
    for warning in masker.build_warnings("what is sent to the embedder"):
        logger.warning(warning)


def _validate_embedder(embedder: object) -> None:
    embed_texts = getattr(embedder, "embed_texts", None)
    if not callable(embed_texts) or iscoroutinefunction(embed_texts):
        raise InputError(
            f"embedder is of type {type(embedder).__name__}, but must be an object with a "
            "synchronous method embed_texts(texts, is_query=False). "
            "To name a local model or a server, use the settings embedder or embedder_url."
        )
    name = getattr(embedder, "name", None)
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise InputError(
            f"embedder.name is {name!r}, but must be a printable string that identifies the model."
        )
