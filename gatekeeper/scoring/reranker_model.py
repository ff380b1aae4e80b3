"""The `RelevanceModel` for a reranker, which returns one score for a text and nothing else."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.masking import mask_chunk
from gatekeeper.inference.encoders import CrossEncoderOutput
from gatekeeper.inference.memoization import compute_memoized
from gatekeeper.scoring.cross_encoders import build_pair
from gatekeeper.scoring.logit_scale import get_logit_scale
from gatekeeper.scoring.relevance_model import ModelScore
from gatekeeper.scoring.reranker import Reranker, get_reranker_identity, validate_scores
from gatekeeper.scoring.scorer import Paraphrase
from gatekeeper.settings import Settings
from gatekeeper.text.masking import Masker

# The sentences of the best chunks by logit, and of the first chunks by prior, are scored too.
_BEST_CHUNK_COUNT = 5
_FIRST_CHUNK_COUNT = 2
# The weight of a sentence's logit in the softmax over the sentences of its chunk.
_SENTENCE_LOGIT_WEIGHT = 0.12


class RerankerModel:
    """Implements `RelevanceModel` with one call for the chunks and one for the best's sentences.

    Args:
        settings: Supplies `mask`, the cache directory, and the server if `reranker` is None.
        reranker: The user's object, if any.

    Raises:
        InputError: `settings.reranker_url` is needed and invalid.
    """

    # Some rerankers' scores are comparable only within a call, and hosted ones charge by the call.
    reads_all = True

    def __init__(self, settings: Settings, reranker: Reranker | None) -> None:
        self._identity = get_reranker_identity(settings, reranker)
        self._masks_credentials = settings.mask  # An object may send its texts anywhere.
        if reranker is None:
            from gatekeeper.scoring.http_reranker import HttpReranker

            reranker = server = HttpReranker(settings)
            self._masks_credentials &= not server.endpoint.is_loopback
        self._reranker = reranker
        name = getattr(reranker, "name", None)
        self._name = f"reranker {name or type(reranker).__name__}"
        self._cache_directory = settings.cache_path if name else None

    def score_chunks(
        self, question: str, chunks: Sequence[Chunk], queries: Sequence[str] | None = None
    ) -> list[ModelScore]:
        """See `RelevanceModel.score_chunks`. With `queries`, sentences are not scored."""
        if queries is not None:
            results: dict[int, ModelScore] = {}
            for query in dict.fromkeys(queries):
                indexes = [index for index, item in enumerate(queries) if item == query]
                group = self.score_whole_chunks(query, [chunks[index] for index in indexes])
                results.update(zip(indexes, group, strict=True))
            return [results[index] for index in range(len(chunks))]
        query, masked_chunks, secrets = self._mask_inputs(question, chunks)
        logits = self._compute_logits(query, list(map(_build_chunk_text, masked_chunks)))
        best_indexes = sorted(range(len(chunks)), key=lambda index: -logits[index])
        detailed_indexes = {*best_indexes[:_BEST_CHUNK_COUNT], *range(_FIRST_CHUNK_COUNT)}
        texts_by_chunk = [
            list(map(chunk.get_sentence_with_lead, range(len(chunk.sentences))))
            if index in detailed_indexes and len(chunk.sentences) > 1
            else []
            for index, chunk in enumerate(masked_chunks)
        ]
        all_texts = [text for texts in texts_by_chunk for text in texts]
        sentence_logits = iter(self._compute_logits(query, all_texts))
        return [
            self._build_score(chunk, logit, secrets, list(islice(sentence_logits, len(texts))))
            for chunk, logit, texts in zip(chunks, logits, texts_by_chunk, strict=True)
        ]

    def score_whole_chunks(self, question: str, chunks: Sequence[Chunk]) -> list[ModelScore]:
        """Score `chunks` for `question` in one call, without their sentences."""
        query, masked_chunks, secrets = self._mask_inputs(question, chunks)
        logits = self._compute_logits(query, list(map(_build_chunk_text, masked_chunks)))
        return [self._build_score(*pair, secrets) for pair in zip(chunks, logits, strict=True)]

    def score_sentences(self, question: str, paraphrases: Sequence[Paraphrase]) -> list[ModelScore]:
        """See `RelevanceModel.score_sentences`."""
        query, chunks, secrets = self._mask_inputs(question, [item.chunk for item in paraphrases])
        texts = [
            chunk.get_sentence_with_lead(item.sentence_index)
            for chunk, item in zip(chunks, paraphrases, strict=True)
        ]
        logits = self._compute_logits(query, texts)
        return [self._build_score(*pair, secrets) for pair in zip(chunks, logits, strict=True)]

    def _mask_inputs(
        self, query: str, chunks: Sequence[Chunk]
    ) -> tuple[str, Sequence[Chunk], frozenset[str]]:
        """Return `query` and `chunks` as the reranker may see them, and the masked credentials."""
        if not self._masks_credentials:
            return query, chunks, frozenset()
        masked = list(map(mask_chunk, chunks))
        masker = Masker({secret for item in masked for group in item.secrets for secret in group})
        return masker.mask_text(query), [item.chunk for item in masked], frozenset(masker.secrets)

    def _compute_logits(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return the logit of each of `texts`. A blank one, which servers reject, is not sent."""
        scale = get_logit_scale(
            self._call_reranker,
            identity=self._identity,
            name=self._name,
            cache_directory=self._cache_directory,
        )
        logits = {}
        if unique_texts := list(dict.fromkeys(filter(str.strip, texts))):
            [scores] = compute_memoized(
                self._identity,
                [(query, unique_texts)],
                lambda requests: [self._call_reranker(*request) for request in requests],
            )
            logits = dict(zip(unique_texts, scale.convert_scores(scores), strict=True))
        return [logits.get(text, scale.logits[0]) for text in texts]

    def _call_reranker(self, query: str, texts: Sequence[str]) -> list[float]:
        result = self._reranker.score_texts(query, list(texts))
        return validate_scores(result, len(texts), self._name)

    def _build_score(
        self,
        chunk: Chunk,
        logit: float,
        secrets: frozenset[str],
        sentence_logits: Sequence[float] = (),
    ) -> ModelScore:
        """Treat each sentence as a window. Attention and hidden states are uniform."""
        uniform = np.ones((len(chunk.sentences), 1), np.float32)
        window_logits = np.array(sentence_logits or uniform[:, 0], np.float32)
        output = CrossEncoderOutput(logit, uniform, _SENTENCE_LOGIT_WEIGHT * window_logits, uniform)
        return ModelScore(self._name, logit, output, secrets)


def _build_chunk_text(chunk: Chunk) -> str:
    _, subject, sentences = build_pair("", chunk)
    return f"{subject}\n{' '.join(sentences)}".strip()
