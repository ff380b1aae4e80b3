"""Sentence-level dense retrieval, for sentences that match a question better than their chunk."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.chunking.masking import mask_chunk
from gatekeeper.inference.encoders import Embedder
from gatekeeper.inference.memoization import compute_memoized
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.inference.similarity_scale import ENGLISH_SCALE, MULTILINGUAL_SCALE, get_local_scale
from gatekeeper.retrieval.retriever import Retriever
from gatekeeper.scoring.confidence import abstain_if_off_topic, has_cross_encoder_score
from gatekeeper.scoring.merging import merge_scored_chunks
from gatekeeper.scoring.model_selection import select_models
from gatekeeper.scoring.scorer import Paraphrase, ScoredChunk, Scorer
from gatekeeper.settings import Settings

_MAX_SEARCHED_CHUNKS = 80
# A local embedder gets only the sentences whose tokens best match the question's. It gets the
# second count if the first has no sentence on the topic, since the gate may then abstain.
_EMBEDDED_SENTENCE_COUNTS = (64, 160)
_ON_TOPIC_COSINE = 0.45
_MAX_PARAPHRASES = 8
# The multilingual embedder takes twice as long, which a few chunks do not justify.
_MIN_ENGLISH_SHARE = 0.8
# A long sentence dominates its chunk's vector, so if it is similar to the question, its chunk
# ranks near the top. Below the top chunks, only short sentences need to be embedded.
_FULLY_SEARCHED_CHUNKS = 12
_MAX_SHORT_SENTENCE_TOKENS = 40


def expand_paraphrases(
    question: str,
    scored_chunks: Sequence[ScoredChunk],
    retriever: Retriever,
    scorer: Scorer,
    settings: Settings,
) -> list[ScoredChunk]:
    """Find and score sentences that paraphrase the question, and merge them into the ranking.

    Args:
        question: The search text.
        scored_chunks: The ranking so far, best first. It must not be empty.
        retriever: Supplies the chunks whose sentences are searched.
        scorer: Scores the sentences.
        settings: Supplies the embedder and the `facts` limit.

    Returns:
        The merged ranking, best first. If a cross-encoder produced it and the question still
        appears off topic, all scores are scaled down so that the pipeline abstains.
    """
    paraphrases = find_paraphrases(question, retriever, settings)
    scored_paraphrases = [
        replace(scored, via="paraphrase")
        for scored in scorer.score_paraphrases(question, paraphrases)
    ]
    merged = merge_scored_chunks([*scored_chunks, *scored_paraphrases], max_facts=settings.facts)
    if has_cross_encoder_score(scored_chunks[0]):
        return abstain_if_off_topic(merged, paraphrases)
    return merged


def find_paraphrases(question: str, retriever: Retriever, settings: Settings) -> list[Paraphrase]:
    """Find the sentences whose embeddings are closest to the question's.

    Args:
        question: The search text.
        retriever: Supplies the chunks whose sentences are searched, and any external embedder.
        settings: Supplies the local embedder.

    Returns:
        The sentences, most similar first.
    """
    chunks = retriever.find_similar_chunks(question, _MAX_SEARCHED_CHUNKS)
    # Iterating in reverse maps a repeated sentence to its highest-ranked chunk.
    sentences_by_text = {
        chunk.get_sentence_with_lead(index): (chunk, index)
        for rank, chunk in reversed(list(enumerate(chunks)))
        for index, sentence in enumerate(chunk.sentences)
        if not sentence.is_heading
        and (rank < _FULLY_SEARCHED_CHUNKS or sentence.tokens <= _MAX_SHORT_SENTENCE_TOKENS)
    }
    if not sentences_by_text:
        return []
    text_is_english = fmean(chunk.english for chunk in chunks) >= _MIN_ENGLISH_SHARE
    model_name = select_models(question, settings, text_is_english=text_is_english).embedder
    texts = list(sentences_by_text)
    if external := retriever.external_embedder:
        sentences = list(sentences_by_text.values())
        inputs = _mask_sentences(sentences) if external.masks_credentials else texts
        vectors = external.embed_texts(inputs, allow_zero=True)
        [query_vector] = external.embed_texts([question], is_query=True, allow_zero=True)
        scale = external.scale
    else:
        texts, vectors, query_vector = _embed_locally(question, texts, model_name, settings)
        scale = get_local_scale(model_name, settings)
    # The models that read the similarity were fitted with the default embedders.
    if model_name == settings.multilingual_embedder:
        cosines = scale.convert_cosines(vectors @ query_vector, MULTILINGUAL_SCALE)
    else:
        scale = scale.adapt_to_query(query_vector)
        cosines = scale.convert_cosines(vectors @ query_vector, ENGLISH_SCALE)
    # The factor 10 puts the cosine on about the scale of a logit; see `Paraphrase.similarity`.
    return [
        Paraphrase(*sentences_by_text[texts[index]], similarity=10 * float(cosines[index]))
        for index in np.argsort(-cosines)[:_MAX_PARAPHRASES]
    ]


def _embed_locally(
    question: str, texts: list[str], model_name: str, settings: Settings
) -> tuple[list[str], FloatArray, FloatArray]:
    """Return the most promising of `texts`, their vectors, and the vector of `question`."""
    embedder = Embedder(model_name, settings)
    [query_vector] = embedder.embed_texts([question], is_query=True)
    if len(texts) > _EMBEDDED_SENTENCE_COUNTS[0]:
        order = np.argsort(-embedder.match_tokens(question, texts), kind="stable")
        texts = [texts[index] for index in order]
    vectors: list[FloatArray] = []
    for count in _EMBEDDED_SENTENCE_COUNTS:
        batch = texts[len(vectors) : count]
        vectors += compute_memoized(model_name, batch, lambda new: list(embedder.embed_texts(new)))
        if len(vectors) == len(texts) or max(np.array(vectors) @ query_vector) >= _ON_TOPIC_COSINE:
            break
    return texts[: len(vectors)], np.array(vectors), query_vector


def _mask_sentences(sentences: Sequence[tuple[Chunk, int]]) -> list[str]:
    """Mask whole chunks, since a credential's label may be in another sentence."""
    chunks = {chunk.key: chunk for chunk, _ in sentences}
    masked_chunks = {key: mask_chunk(chunk).chunk for key, chunk in chunks.items()}
    return [masked_chunks[chunk.key].get_sentence_with_lead(index) for chunk, index in sentences]
