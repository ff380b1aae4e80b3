"""Find every matching line for a list or count question, such as "Which devices run 15.2(4)?"."""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from gatekeeper.chunking.chunk import Chunk
from gatekeeper.questions.list_items import extract_list_item_terms
from gatekeeper.results import Query
from gatekeeper.retrieval.retriever import Retriever
from gatekeeper.scoring.scorer import Fact, ScoredChunk
from gatekeeper.scoring.selection_types import ListMatches
from gatekeeper.text.entities import extract_entities
from gatekeeper.text.terms import extract_terms

LIST_MATCH_JUDGE = "matching words"
"""The `Candidate.judge` of a chunk that was matched by terms instead of being scored."""
_MAX_MATCHED_CHUNKS = 400
# The minimum number of matching lines, if the question asks for a list and if it does not.
_MIN_REQUESTED_LIST_LINES = 2
_MIN_IMPLICIT_LIST_LINES = 4


class _ListQuery(NamedTuple):
    """The keyword searches that find a list."""

    term_sets: list[set[str]]
    """A line matches if it has all the terms of any one set."""
    excluded_terms: set[str] | None
    """For a negated question, the identifiers that a line must not contain."""
    is_requested: bool
    """Whether the question explicitly asks for a list or a count."""


def find_list_matches(
    query: Query, selected_chunks: Sequence[ScoredChunk], retriever: Retriever
) -> ListMatches:
    """Find the lines that match the question in the same way as the best fact does.

    This favours recall over precision, because a reader assumes that a short list is complete.

    Args:
        query: The question and its intent.
        selected_chunks: The selected chunks, best first. The first fact is the example line.
        retriever: Runs the keyword searches.

    Returns:
        The matching lines by chunk. There are none if too few lines match to form a list.
    """
    if not selected_chunks:
        return ListMatches()
    best = selected_chunks[0]
    best_index = best.facts[0].sentence_index
    query_terms = set(extract_terms(query.search_text))
    list_query = _build_list_query(query, query_terms, best.chunk, best_index)

    matches: dict[tuple[str, int], tuple[Chunk, set[int]]] = {}
    omitted_chunk_count = 0
    for required_terms in filter(None, list_query.term_sets):
        chunks, match_count = retriever.match_phrases(
            [[term] for term in sorted(required_terms)], _MAX_MATCHED_CHUNKS, sorted(query_terms)
        )
        omitted_chunk_count += match_count - len(chunks)
        for chunk in chunks:
            if indexes := set(_match_lines(chunk, required_terms, list_query.excluded_terms)):
                matches.setdefault(chunk.key, (chunk, set()))[1].update(indexes)
    line_count = sum(len(indexes) for _, indexes in matches.values())
    min_lines = _MIN_REQUESTED_LIST_LINES if list_query.is_requested else _MIN_IMPLICIT_LIST_LINES
    if line_count < min_lines:
        return ListMatches()

    # The more lines match, the more likely it is that the list is the answer.
    max_weight = min(0.3, 0.02 * line_count)
    example_terms = query_terms & best.chunk.fact_terms[best_index]
    return ListMatches(
        chunks=[
            _build_scored_chunk(*matches[key], example_terms, max_weight, best.score)
            for key in sorted(matches)
        ],
        omitted_chunk_count=omitted_chunk_count,
        is_negated=list_query.excluded_terms is not None,
    )


def _build_list_query(
    query: Query, query_terms: set[str], chunk: Chunk, sentence_index: int
) -> _ListQuery:
    """Derive the search terms from the question and its best fact, a sentence of `chunk`."""
    fact_text = chunk.get_sentence_text(sentence_index)
    question = query.search_text
    item_terms = extract_list_item_terms(query, fact_text)
    # The query terms in the sentence with its context, and in the sentence alone.
    fact_terms = query_terms & chunk.fact_terms[sentence_index]
    sentence_terms = query_terms & chunk.sentence_terms[sentence_index]
    entities = [
        entity for entity in extract_entities(question) if not question.startswith(entity.text)
    ]
    identifiers = {entity.terms[0] for entity in entities if entity.kind == "identifier"}
    # A proper name or document name that the question and the fact share narrows the list.
    name_terms = {term for entity in entities if entity.kind == "proper" for term in entity.terms}
    scope_terms = (fact_terms & (name_terms | chunk.name_terms)) - (item_terms or set())
    is_exact = bool(identifiers & sentence_terms)

    term_sets: list[set[str]] = []
    excluded_terms = None
    if item_terms is None:
        # "Who runs 15.2(4)?" is an implicit list if many lines match as well as the fact does.
        is_prose = fact_text.endswith((".", "。"))
        unmatched_terms = query_terms - fact_terms
        covers_question = len(unmatched_terms) <= 1 and not unmatched_terms & chunk.terms
        # A record is a log line or table row that has at least half of `fact_terms` itself.
        is_record = not is_prose and 2 * len(sentence_terms) >= len(fact_terms) > 0
        if covers_question and (is_exact or is_record):
            term_sets = [fact_terms]
    elif identifiers and query.intent.is_negated:
        excluded_terms = identifiers
        term_sets = [fact_terms - set(extract_terms(" ".join(identifiers)))]
    elif is_exact:
        term_sets = [(identifiers & fact_terms) | scope_terms]
        term_sets += [{term} | scope_terms for term in sorted(identifiers - fact_terms)]
    elif sentence_terms:
        condition_terms = (sentence_terms - item_terms) or sentence_terms
        term_sets = [condition_terms | scope_terms | (identifiers & fact_terms)]
    return _ListQuery(term_sets, excluded_terms, item_terms is not None)


def _match_lines(
    chunk: Chunk, required_terms: Set[str], excluded_terms: Set[str] | None
) -> Iterator[int]:
    """Yield the indexes of the sentences that, with their context, have all `required_terms`."""
    for index, sentence in enumerate(chunk.sentences):
        terms = chunk.sentence_terms[index]
        is_candidate = (
            bool(terms & required_terms) if excluded_terms is None else not terms & excluded_terms
        )
        if (
            is_candidate
            and not sentence.is_heading
            and required_terms <= terms | chunk.get_context_terms(sentence)
        ):
            yield index


def _build_scored_chunk(
    chunk: Chunk, line_indexes: Set[int], example_terms: Set[str], max_weight: float, score: float
) -> ScoredChunk:
    """Turn matching lines into facts, weighted by their overlap with `example_terms`."""
    facts = []
    for index in sorted(line_indexes):
        overlap = len(chunk.fact_terms[index] & example_terms) / len(example_terms)
        # The high exponent ranks complete matches far above partial ones.
        facts.append(Fact(index, max_weight * overlap**6, is_list_match=True))
    facts.sort(key=lambda fact: -fact.weight)
    return ScoredChunk(chunk, score, tuple(facts), LIST_MATCH_JUDGE, is_read=False)
