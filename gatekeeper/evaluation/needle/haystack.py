"""Build a haystack and its questions, and verify that each needle occurs exactly once."""

from collections.abc import Sequence
from itertools import pairwise
from random import Random

from gatekeeper.chunking.document import Document
from gatekeeper.errors import InputError
from gatekeeper.evaluation.needle.filler import FillerGenerator
from gatekeeper.evaluation.needle.insertion import insert_needles
from gatekeeper.evaluation.needle.needles import generate_needles
from gatekeeper.evaluation.needle.network import SyntheticNetwork
from gatekeeper.evaluation.needle.pages import PAGE_TOKENS, PART_COUNT, generate_pages
from gatekeeper.evaluation.questions import QuestionSet, normalize_text

# Larger values would exhaust the unique device names.
_MAX_PAGES = 20_000
_MAX_QUESTIONS = 5_000
_MIN_PAGES_AFTER_SHRINKING = 3 * PART_COUNT
"""Below this, a small `max_tokens` shortens the pages instead, so that depths stay distinct."""
_PAGE_OVERHEAD_TOKENS = 20
"""A page's title and label, and the unused tokens after its last block."""


def generate(
    *,
    seed: int,
    pages: int = 500,
    depths: Sequence[float] = (0.5,),
    questions: int = 60,
    max_tokens: int | None = None,
    documents: Sequence[Document] | None = None,
) -> QuestionSet:
    """Generate a corpus and questions whose evidence (the needles) lies at known depths.

    Args:
        seed: The random seed. Equal arguments always give the same corpus and questions.
        pages: The number of pages to generate. Unused if `documents` is given.
        depths: The relative positions of the needles, from 0 (start) to 1 (end).
        questions: The number of questions.
        max_tokens: The token limit for the whole corpus, including titles and needles.
        documents: Existing documents to insert the needles into, instead of generated pages.

    Returns:
        The corpus and its questions, with their answers and evidence.

    Raises:
        InputError: An argument is out of range, or the needles do not fit in the corpus.
    """
    depths = sorted(set(depths))
    _check_arguments(pages, depths, questions, max_tokens)
    # Each depth covers up to a fifth of the corpus, without overlapping the next.
    depth_tolerance = min(
        [0.5 / PART_COUNT, *((next_depth - depth) / 2 for depth, next_depth in pairwise(depths))]
    )
    random = Random(seed)

    page_tokens = PAGE_TOKENS + _PAGE_OVERHEAD_TOKENS
    if documents is not None:
        if not any(document.text.strip() for document in documents):
            raise InputError("documents contains no text. Pass at least one non-empty document.")
        pages = 0
    elif max_tokens is not None and max_tokens < pages * page_tokens:
        pages = min(pages, max(_MIN_PAGES_AFTER_SHRINKING, max_tokens // page_tokens))
        page_tokens = min(page_tokens, max_tokens // pages)

    network = SyntheticNetwork(
        random,
        device_count=max(20, 2 * pages, 2 * questions),
        excluded_text="\n".join(document.text for document in documents or ()),
    )
    # Needles must reserve their subjects before any filler is generated.
    needles = generate_needles(network, questions, depths, rotation=seed)
    filler = FillerGenerator(network)
    if documents is None:
        corpus = generate_pages(
            needles,
            filler,
            random,
            page_count=pages,
            page_tokens=page_tokens,
            depth_tolerance=depth_tolerance,
        )
    else:
        corpus = insert_needles(
            needles,
            filler,
            random,
            documents=documents,
            max_tokens=max_tokens,
            depth_tolerance=depth_tolerance,
        )
    haystack = QuestionSet("needle", corpus, [needle.question for needle in needles])
    _check_evidence(haystack)
    return haystack


def _check_arguments(
    pages: int, depths: Sequence[float], questions: int, max_tokens: int | None
) -> None:
    if not PART_COUNT <= pages <= _MAX_PAGES:
        raise InputError(f"pages is {pages}. It must be from {PART_COUNT} to {_MAX_PAGES:,}.")
    if not 1 <= questions <= _MAX_QUESTIONS:
        raise InputError(f"questions is {questions}. It must be from 1 to {_MAX_QUESTIONS:,}.")
    if not depths or not all(0 <= depth <= 1 for depth in depths):
        raise InputError(f"depths is {depths}. Pass one or more values from 0 (start) to 1 (end).")
    if max_tokens is not None and max_tokens < 1000:
        raise InputError(f"max_tokens is {max_tokens}. A haystack needs at least 1,000 tokens.")


def _check_evidence(haystack: QuestionSet) -> None:
    corpus_text = "\n".join(normalize_text(document.text) for document in haystack.documents)
    for question in haystack.questions:
        for (statement,) in question.evidence:
            if (occurrences := corpus_text.count(normalize_text(statement))) != 1:
                raise InputError(
                    f"The needle {statement!r} occurs {occurrences} times in the corpus, but must "
                    "occur exactly once. Choose another seed."
                )
