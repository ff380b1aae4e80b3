"""Size the haystacks of a needle evaluation and distribute its questions among them."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from gatekeeper.chunking.document import Document
from gatekeeper.errors import InputError
from gatekeeper.evaluation.endpoints import ModelConfig
from gatekeeper.evaluation.needle import generate
from gatekeeper.evaluation.questions import QuestionSet
from gatekeeper.llm.prices import get_context_window

_TOKENS_PER_QUESTION = 250
_TEMPLATE_AND_ANSWER_TOKENS = 400
# Upper bound on an unknown tokenizer's token count relative to o200k_base. Many open models use
# one token per digit, and the generated configuration files contain many digits.
_MAX_TOKENIZER_RATIO = 1.5


def compute_max_haystack_tokens(models: ModelConfig) -> int:
    """Return the largest haystack size, in tokens, that fits `models.context_window`.

    Raises:
        InputError: The context window is unknown or too small.
    """
    if not models.context_window:
        raise InputError(
            "The answer model's context window is unknown. Pass --window N or --fit TOKENS."
        )
    has_known_tokenizer = not models.reader or get_context_window(models.reader.client.model)
    available_tokens = (models.context_window - _TEMPLATE_AND_ANSWER_TOKENS) * 0.98
    if not has_known_tokenizer:
        available_tokens /= _MAX_TOKENIZER_RATIO
    if available_tokens < 1:
        raise InputError(
            f"A context window of {models.context_window:,} tokens is too small for a haystack. "
            "Pass a larger --window."
        )
    return int(available_tokens)


def generate_haystacks(
    *,
    haystack_count: int | None,
    seed: int,
    page_count: int,
    depths: Sequence[float],
    question_count: int,
    max_tokens: int | None,
    documents: Sequence[Document] | None,
) -> list[QuestionSet]:
    """Generate haystacks and divide the questions evenly among them.

    Args:
        haystack_count: The number of haystacks; None uses as many as `max_tokens` requires.
        seed: The seed of the first haystack. Each further haystack uses the next integer.
        page_count: The number of pages per haystack.
        depths: The relative needle positions, from 0 (start) to 1 (end).
        question_count: The total number of questions.
        max_tokens: The size limit of each haystack, if any.
        documents: Documents to insert the needles into; None generates pages.

    Returns:
        Question sets with the same name and distinct question IDs, so their results are pooled.

    Raises:
        InputError: `needle.generate` rejects the arguments.
    """
    if haystack_count is None:
        required_tokens = question_count * _TOKENS_PER_QUESTION
        haystack_count = ceil(required_tokens / max_tokens) if max_tokens else 1
    haystack_count = min(haystack_count, question_count)
    haystacks = []
    for index in range(haystack_count):
        haystack = generate(
            seed=seed + index,
            pages=page_count,
            depths=depths,
            questions=len(range(index, question_count, haystack_count)),
            max_tokens=max_tokens,
            documents=documents,
        )
        questions = [
            replace(question, id=f"{seed + index}-{question.id}") for question in haystack.questions
        ]
        haystacks.append(replace(haystack, questions=questions))
    return haystacks
