from dataclasses import replace

import numpy as np
import pytest

from gatekeeper import Gatekeeper
from gatekeeper.evaluation.corpus import Corpus
from gatekeeper.evaluation.loading import load_question_sets
from gatekeeper.evaluation.methods import build_contexts
from gatekeeper.evaluation.raptor import cluster_vectors
from gatekeeper.evaluation.variants import (
    METHOD_LABELS,
    PIPELINE_OVERRIDES,
    Variant,
    build_variants,
)
from gatekeeper.inference.encoders import CrossEncoder
from gatekeeper.pipeline import build_query
from gatekeeper.readers.files import chunk_file

from support.question_sets import (
    EXAMPLE_QUESTION_SET,
    FIRMWARE_QUESTION,
    SMALL_CHUNK_SETTINGS,
    write_multi_corpus_set,
)

LOCAL_METHODS = [method for method in METHOD_LABELS if method != "reference"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return Corpus(EXAMPLE_QUESTION_SET, SMALL_CHUNK_SETTINGS, tmp_path_factory.mktemp("work"))


def test_build_contexts_every_method_respects_budget_and_shares_system_prompt(corpus):
    variants = build_variants(LOCAL_METHODS, [120, 400])
    contexts = dict(
        zip(variants, build_contexts(corpus, FIRMWARE_QUESTION, variants, None), strict=True)
    )
    for (method, budget), context in contexts.items():
        assert 0 < context.tokens <= (budget or 10_000), method
        assert context.messages[0] == contexts["gatekeeper", 120].messages[0]
        assert budget == 120 or FIRMWARE_QUESTION.is_covered_by(context.text), method
    assert "Best passage" not in contexts["no-tail", 400].text
    assert contexts["no-head", 400].text.startswith("Best passage")
    assert "[5] " in contexts["top5", None].text and "[6] " not in contexts["top5", None].text
    ranked, ordered = (contexts[method, 400].text for method in ("rerank", "ordered"))
    assert ranked != ordered and sorted(ranked.split()) == sorted(ordered.split())


def test_build_contexts_scores_each_pair_once_and_adds_its_time_to_every_variant(
    corpus, monkeypatch
):
    scored_pairs, score_pairs = [], CrossEncoder._score_pairs

    def record_pairs(encoder, pairs, *arguments):
        scored_pairs.extend(pairs)
        return score_pairs(encoder, pairs, *arguments)

    monkeypatch.setattr(CrossEncoder, "_score_pairs", record_pairs)
    variants = build_variants(["rerank", "gatekeeper", "no-head"], [120, 400])
    contexts = build_contexts(corpus, FIRMWARE_QUESTION, variants, None)
    assert len(scored_pairs) == len(set(map(repr, scored_pairs)))

    assert all(context.seconds["score"] > contexts[2].seconds["score"] / 2 for context in contexts)
    expected = Gatekeeper(corpus.index_directory, settings=SMALL_CHUNK_SETTINGS).context(
        FIRMWARE_QUESTION.question, budget=400
    )
    assert contexts[variants.index(Variant("gatekeeper", 400))].messages == expected.messages


def test_build_contexts_with_document_filter_excludes_other_documents(corpus):
    question = replace(FIRMWARE_QUESTION, document="support-contract.txt")
    variants = build_variants(LOCAL_METHODS, [400])
    for context in build_contexts(corpus, question, variants, None):
        assert not FIRMWARE_QUESTION.is_covered_by(context.text)


def test_raptor_tree_has_verbatim_summaries_and_is_cached(corpus, monkeypatch):
    tree = corpus.get_tree(None, None)
    summaries = [passage for passage in tree.passages if not passage.source]
    assert 2 < len(summaries) < len(tree.passages) / 2
    text = "\n".join(document.text for document in EXAMPLE_QUESTION_SET.documents)
    assert all(line.split(": ", 1)[-1] in text for line in summaries[-1].text.split("\n"))
    monkeypatch.delattr("gatekeeper.evaluation.raptor.cluster_vectors")
    reopened = Corpus(EXAMPLE_QUESTION_SET, SMALL_CHUNK_SETTINGS, corpus.index_directory.parent)
    assert reopened.get_tree(None, None).passages == tree.passages


@pytest.mark.parametrize("count", [2, 8, 9, 200])
def test_cluster_vectors_identical_rows_give_fewer_clusters(count):
    clusters = cluster_vectors(np.full((count, 4), 0.5, np.float32))
    assert len(clusters) < count
    assert {node for cluster in clusters for node in cluster} == set(range(count))


def test_build_contexts_bypasses_context_cache(corpus):
    for _ in range(2):
        [context] = build_contexts(corpus, FIRMWARE_QUESTION, [Variant("gatekeeper", 200)], None)
        assert "search" in context.seconds


def test_build_contexts_with_history_searches_with_standalone_query(corpus):
    history = (
        {"role": "user", "content": "What is a BGP flap?"},
        {"role": "assistant", "content": "A session that goes down and up."},
    )
    follow_up = replace(FIRMWARE_QUESTION, question="Which firmware fixes it?", history=history)
    query = build_query(follow_up.question, corpus.settings, history).search_text
    assert "BGP" in query
    variants = build_variants(LOCAL_METHODS, [200])
    contexts = build_contexts(corpus, follow_up, variants, None)
    expected = build_contexts(corpus, replace(FIRMWARE_QUESTION, question=query), variants, None)
    for variant, context, standalone in zip(variants, contexts, expected, strict=True):
        if (
            variant.method in PIPELINE_OVERRIDES
        ):  # The gate also searches with the previous question.
            assert "7.2" in context.text
        else:
            assert context.text == standalone.text
    assert all(context.messages[1:3] == list(history) for context in contexts)


def test_build_contexts_neighbours_adds_chunks_that_are_not_candidates(corpus):
    settings = replace(SMALL_CHUNK_SETTINGS, candidates=1, keep=1)
    single_candidate = Corpus(EXAMPLE_QUESTION_SET, settings, corpus.index_directory.parent)
    variants = build_variants(["rerank", "neighbours"], [400])
    rerank, neighbours = build_contexts(single_candidate, FIRMWARE_QUESTION, variants, None)
    assert "[2] " not in rerank.text and "[2] " in neighbours.text
    assert rerank.text.removeprefix("[1] ") in neighbours.text


def test_build_contexts_extractive_answer_calls_no_server(corpus, scripted_server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", scripted_server.url)
    variants = build_variants(["gatekeeper", "rerank"], [400])
    gate, baseline = build_contexts(corpus, FIRMWARE_QUESTION, variants, None)
    assert FIRMWARE_QUESTION.is_covered_by(gate.extractive_answer) and gate.flagged is False
    assert baseline.extractive_answer is None and baseline.flagged is None
    assert not scripted_server.received


@pytest.mark.parametrize("fields", [{"low_confidence": True}, {"passages": []}])
def test_build_contexts_flags_low_confidence_and_empty_context(corpus, monkeypatch, fields):
    context = corpus.get_gatekeeper().context(FIRMWARE_QUESTION.question)
    monkeypatch.setattr(Gatekeeper, "context", lambda *_, **__: replace(context, **fields))
    [result] = build_contexts(corpus, FIRMWARE_QUESTION, [Variant("gatekeeper", None)], None)
    assert result.flagged


def test_corpus_indexes_files_through_their_readers(tmp_path):
    directory = write_multi_corpus_set(tmp_path / "set")
    [question_set] = load_question_sets(directory, excluded_directory=tmp_path / "work")
    alpha = Corpus(question_set.select_corpus("alpha"), SMALL_CHUNK_SETTINGS, tmp_path / "work")
    [file] = alpha.question_set.files
    chunks = alpha.create_retriever(file.id).search_hybrid("port", limit=5)
    assert chunks == list(chunk_file(file.path, SMALL_CHUNK_SETTINGS, [], source=file.id))
    assert "Network" in chunks[0].location
