"""Run each stage of the gate on labelled questions, and yield its features with labels."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from evidence_labels import fill_units, label_sentences
from fitting import Example
from question_sets import find_evidence_sentences

from gatekeeper import Gatekeeper, Settings
from gatekeeper.chunking.chunk import Chunk
from gatekeeper.evaluation.questions import Question
from gatekeeper.pipeline import build_query, run_pipeline
from gatekeeper.results import Query
from gatekeeper.retrieval.index_retriever import IndexRetriever
from gatekeeper.retrieval.links import find_links, select_links
from gatekeeper.retrieval.paraphrases import find_paraphrases
from gatekeeper.runtime import StageTimer
from gatekeeper.scoring import embedded
from gatekeeper.scoring.answerability import build_answerability_features
from gatekeeper.scoring.calibration import load_calibration
from gatekeeper.scoring.confidence import build_confidence_features
from gatekeeper.scoring.cross_encoders import CrossEncoderModel
from gatekeeper.scoring.embedded import EmbeddedScorer
from gatekeeper.scoring.features import FeatureExtractor, Features, stack_features
from gatekeeper.scoring.relevance_model import ModelScore
from gatekeeper.scoring.scheduling import FIRST_ROUND_SIZE, ReadScheduler
from gatekeeper.scoring.scorer import Link, Paraphrase, ScoredChunk
from gatekeeper.scoring.span_features import build_span_features
from gatekeeper.selection.passages import build_selected_regions, plan_neighbours
from gatekeeper.selection.selector import select_chunks
from gatekeeper.storage.records import DocumentFilter

SETTINGS = Settings()
MODEL = CrossEncoderModel(SETTINGS)
SCORER = EmbeddedScorer(SETTINGS, MODEL)
# The cross-encoder reads this many chunks for each question, about as many as the gate does.
READ_CHUNK_COUNT = 12
NEIGHBOUR_DISTANCE = 3
LabelledRows = Iterator[tuple[Features, np.ndarray]]


@dataclass
class Case:
    """A question over a corpus. Each `label_*` method gives the rows for item linear model."""

    set_name: str
    question: Question
    keeper: Gatekeeper
    weight: float

    def build_examples(self, linear_model: str) -> list[Example]:
        """Return this question's training examples for the weights named `linear_model`."""
        labelled = getattr(self, "label_" + linear_model.replace(" ", "_"))()
        return [Example(features, labels, self.weight) for features, labels in labelled]

    def label_heads(self) -> LabelledRows:
        for chunk, model_score, labels in self._evidence_chunks:
            by_head = np.log(model_score.output.attention + 1e-4).T
            heads = {f"{model_score.model} {head}": values for head, values in enumerate(by_head)}
            yield self._extractor.extract_sentence_features(chunk) | heads, labels

    def label_states(self) -> LabelledRows:
        models = {model_score.model for model_score in self.model_scores}
        if not self._evidence_chunks or len(models) > 1:
            return
        by_chunk = []
        for rank, (chunk, result) in enumerate(
            zip(self._read_chunks, self.model_scores, strict=True)
        ):
            features = embedded.build_sentence_features(self._extractor, chunk, result)
            del features["state"]
            constants = {"logit": result.logit, "rank": np.log1p(rank)}
            features |= {
                name: np.full(len(chunk.sentences), value) for name, value in constants.items()
            }
            by_chunk.append(features | {result.model: result.output.sentence_states})
        stacked = {name: np.concatenate([rows[name] for rows in by_chunk]) for name in by_chunk[0]}
        yield stacked, np.concatenate(self._sentence_labels)

    def label_sentence(self) -> LabelledRows:
        for chunk, model_score, labels in self._evidence_chunks:
            yield embedded.build_sentence_features(self._extractor, chunk, model_score), labels

    def label_prior(self) -> LabelledRows:
        if self.question.evidence and self._chunks:
            labels = _label_chunks(
                self._chunks, -np.arange(len(self._chunks)), self.question.evidence
            )
            yield self._lexical_features, np.array([sentences.any() for sentences in labels])

    def label_gain(self) -> LabelledRows:
        """Label the chunks left after one round and after two, in search order and shuffled."""
        if not self.question.evidence or len(self._chunks) <= READ_CHUNK_COUNT:
            return
        text = self.query.search_text
        shuffled = random.Random(text).sample(self._chunks, len(self._chunks))
        for chunks, order in ((self._chunks, "ranked"), (shuffled, "any")):
            scheduler = ReadScheduler(chunks, self._extractor, order)
            indexes = scheduler.indexes_by_prior
            read = [chunks[index] for index in indexes[:READ_CHUNK_COUNT]]
            results = MODEL.score_chunks(text, read)
            holders_by_group = [
                [index for index in indexes if find_evidence_sentences(chunks[index], group)]
                for group in self.question.evidence
            ]
            first_holders = {holders[0] for holders in holders_by_group if holders}
            # The span model adds neighbours, so only the first chunk of a run is needed.
            anchors = [
                index
                for index in first_holders
                if not any(
                    _are_neighbours(chunks[index], chunks[other])
                    for other in first_holders.intersection(indexes[: indexes.index(index)])
                )
            ]
            for read_count in (FIRST_ROUND_SIZE, READ_CHUNK_COUNT):
                logits = {indexes[rank]: results[rank].logit for rank in range(read_count)}
                features, unread = scheduler.build_features(logits), indexes[read_count:]
                rows = {name: values[unread] for name, values in features.items()}
                yield rows, np.isin(unread, anchors)

    def label_chunk(self) -> LabelledRows:
        if self._evidence_chunks:
            logits = np.array([model_score.logit for model_score in self.model_scores])
            features = {
                name: values[self._read_indexes] for name, values in self._lexical_features.items()
            }
            features |= self._extractor.extract_novelty_features(self._read_chunks, logits)
            # The span model extends a chunk to its neighbours, so only the best of a run is needed.
            positives = [(chunk, result.logit) for chunk, result, _ in self._evidence_chunks]
            anchors = {
                chunk.key
                for chunk, logit in positives
                if not any(
                    _are_neighbours(chunk, other) and other_logit > logit
                    for other, other_logit in positives
                )
            }
            labels = np.array([chunk.key in anchors for chunk in self._read_chunks])
            yield embedded.build_chunk_features(features, self.model_scores, "ranked"), labels

    def label_link_prior(self) -> LabelledRows:
        if self._links:
            yield (
                stack_features([link.features for link in self._links]),
                self._label_links(self._links),
            )

    def label_link(self) -> LabelledRows:
        links, model_scores = self._scored_links
        if links:
            yield embedded.build_link_features(links, model_scores), self._label_links(links)

    def label_linked_sentence(self) -> LabelledRows:
        links, model_scores = self._scored_links
        for link, model_score in zip(links, model_scores, strict=True):
            if (labels := _label_sentences(link.chunk, self._missing_groups)).any():
                extractor = FeatureExtractor(link.subquery, [item.chunk for item in links])
                yield embedded.build_sentence_features(extractor, link.chunk, model_score), labels

    def label_confident(self) -> LabelledRows:
        features = build_confidence_features(self._ranked)
        yield features, np.array([self.question.is_answerable])

    def label_paraphrase(self) -> LabelledRows:
        if self.question.evidence and self._paraphrases:
            labels = [
                _label_sentences(item.chunk, self.question.evidence)[item.sentence_index]
                for item in self._paraphrases
            ]
            model_scores = MODEL.score_sentences(self.query.search_text, self._paraphrases)
            yield (
                embedded.build_paraphrase_features(self._paraphrases, model_scores),
                np.array(labels),
            )

    def label_on_topic(self) -> LabelledRows:
        if self._paraphrases:
            scored = self._ranked + SCORER.score_paraphrases(
                self.query.search_text, self._paraphrases
            )
            features = build_confidence_features(scored, self._paraphrases)
            yield features, np.array([self.question.is_answerable])

    def label_span(self) -> LabelledRows:
        selected = select_chunks(
            self.scored_chunks, threshold=SETTINGS.threshold, max_chunks=SETTINGS.keep
        ).selected
        if not self.question.evidence or not selected:
            return
        neighbours = self._retriever.load_neighbours(plan_neighbours(selected, SETTINGS))
        regions = build_selected_regions(selected, neighbours)
        features = build_span_features(self.query, regions, self.scored_chunks)
        texts = [region.texts for region in regions]
        labels = label_sentences(texts, features["anchor"], self.question.evidence)
        yield features, fill_units(labels, regions)

    def label_answerable(self) -> LabelledRows:
        if self.scored_chunks and self.scored_chunks[0].score >= SETTINGS.threshold:
            features = build_answerability_features(self.query, self.scored_chunks)
            yield features, np.array([self.question.is_answerable])

    @cached_property
    def query(self) -> Query:
        return build_query(self.question.question, SETTINGS, self.question.history)

    @cached_property
    def scored_chunks(self) -> list[ScoredChunk]:
        """The result of the pipeline's scoring stages, under the weights at the first access."""
        return run_pipeline(
            self.query, self._retriever, SCORER, SETTINGS, StageTimer(), scores_only=True
        )

    @cached_property
    def model_scores(self) -> list[ModelScore]:
        return MODEL.score_chunks(self.query.search_text, self._read_chunks)

    @cached_property
    def _read_indexes(self) -> list[int]:
        scheduler = ReadScheduler(self._chunks, self._extractor, "ranked")
        return scheduler.indexes_by_prior[:READ_CHUNK_COUNT]

    @property
    def _read_chunks(self) -> list[Chunk]:
        return [self._chunks[index] for index in self._read_indexes]

    @cached_property
    def _retriever(self) -> IndexRetriever:
        return self.keeper.create_retriever(DocumentFilter(self.question.document))

    @cached_property
    def _chunks(self) -> list[Chunk]:
        return self._retriever.retrieve_chunks(self.query)

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        return FeatureExtractor(self.query.search_text, self._chunks)

    @cached_property
    def _lexical_features(self) -> Features:
        return self._extractor.extract_chunk_features(self._chunks)

    @cached_property
    def _sentence_labels(self) -> list[np.ndarray]:
        logits = np.array([model_score.logit for model_score in self.model_scores])
        return _label_chunks(self._read_chunks, logits, self.question.evidence)

    @property
    def _evidence_chunks(self) -> list[tuple[Chunk, ModelScore, np.ndarray]]:
        if not self.question.evidence or not self._chunks:
            return []
        entries = zip(self._read_chunks, self.model_scores, self._sentence_labels, strict=True)
        return [entry for entry in entries if entry[2].any()]

    @cached_property
    def _ranked(self) -> list[ScoredChunk]:
        scored = SCORER.score_chunks(self.query.search_text, self._chunks, "ranked")
        return sorted(scored, key=lambda result: -result.score)

    @cached_property
    def _missing_groups(self) -> list[Sequence[str]]:
        best = self._ranked[0].chunk
        return [
            group for group in self.question.evidence if not find_evidence_sentences(best, group)
        ]

    @cached_property
    def _links(self) -> list[Link]:
        if not self.question.evidence:
            return []
        return list(find_links(self.query.search_text, self._ranked, self._retriever))

    @cached_property
    def _scored_links(self) -> tuple[list[Link], list[ModelScore]]:
        links = select_links(self._links, Settings.links)
        chunks, queries = [link.chunk for link in links], [link.subquery for link in links]
        return links, MODEL.score_chunks(self.query.search_text, chunks, queries)

    def _label_links(self, links: Sequence[Link]) -> np.ndarray:
        return np.array(
            [_label_sentences(link.chunk, self._missing_groups).any() for link in links]
        )

    @cached_property
    def _paraphrases(self) -> list[Paraphrase]:
        if (
            load_calibration().compute_log_odds(
                "confident", build_confidence_features(self._ranked)
            )[0]
            >= 0
        ):
            return []
        return find_paraphrases(self.query.search_text, self._retriever, SETTINGS)


def _are_neighbours(chunk: Chunk, other: Chunk) -> bool:
    distance = abs(other.position - chunk.position)
    return other.source == chunk.source and distance <= NEIGHBOUR_DISTANCE


def _label_sentences(chunk: Chunk, groups: Sequence[Sequence[str]]) -> np.ndarray:
    labels = np.zeros(len(chunk.sentences), bool)
    labels[[index for group in groups for index in find_evidence_sentences(chunk, group)]] = True
    return labels


def _label_chunks(
    chunks: Sequence[Chunk], relevance: np.ndarray, evidence: Sequence[Sequence[str]]
) -> list[np.ndarray]:
    """Return the sentence labels of each chunk. `relevance` decides between repeated evidence."""
    texts = [list(map(chunk.get_sentence_text, range(len(chunk.sentences)))) for chunk in chunks]
    sizes = list(map(len, texts))
    labels = label_sentences(texts, np.repeat(relevance, sizes), evidence)
    return np.split(labels, np.cumsum(sizes)[:-1])
