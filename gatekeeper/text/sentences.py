"""Find sentence boundaries with the rules of the text's language."""

import re
from collections.abc import Iterator

import sentencex

from gatekeeper.text.languages import detect_question_language
from gatekeeper.text.tokens import count_tokens

Span = tuple[int, int]

_POSSIBLE_BOUNDARY = re.compile(r"[.!?][^\w\s]{0,20}\s+\S|[。！？।؟۔։።။។]")
_LANGUAGE_SAMPLE_CHARS = 500
# "12.3", "(b)" or "7. Governing Law." belongs to the sentence after it.
_CAPTION = re.compile(
    r"\W*(?:(?:Section|Article) )?[\dIVX]+[\d.\\)]*(?:\s+[^\W\d]+,?){0,4}[.\\\s]*"
)
_TRAILING_INITIAL = re.compile(r"(?<![^\s.(])[A-ZА-Я]\.\s*$")
# These languages write "3. Oktober" and "Abs. 2", which sentencex splits.
_DOTTED_ORDINAL_LANGUAGES = frozenset("cs da de et fi hr hu is lv no pl sk sl sr tr".split())  # noqa: SIM905
_ORDINAL_OR_REFERENCE = re.compile(r"(?<!\S)(?:\d{1,2}\.\s+\w|[^\W\d]{1,4}\.\s+[\d§])\Z")
# In order of preference. The last one is for text without spaces.
_SPLIT_PATTERNS = [
    re.compile(pattern)
    for pattern in (r"[;；]\s*", r"[,，:：]\s+|，", r"\s+", r"[、|&>})\]]|,(?=\D)")
]
_NUMBER_REMAINDER = re.compile(r"(?<=[\d.,])[\d.,]{0,30}\d")
_WINDOW = re.compile(r".{1,20000}(?:\Z|(?<=[.。\n]))|.{20000}", re.DOTALL)


def find_sentence_spans(text: str) -> Iterator[Span]:
    """Yield the `(start, end)` offsets of each sentence in the paragraph `text`.

    A line break does not end a sentence.
    """
    start = 0
    if _POSSIBLE_BOUNDARY.search(text):
        # A paragraph can be as short as a question.
        language = detect_question_language(text[:_LANGUAGE_SAMPLE_CHARS])
        for window in _WINDOW.finditer(text.replace("\r", " ").replace("\n", " ")):
            for boundary in sentencex.get_sentence_boundaries(language, window[0]):
                end = window.start() + boundary["end_index"]
                sentence_tail = text[max(start, end - 80) : end]
                is_caption = end - start < 80 and _CAPTION.fullmatch(sentence_tail)
                is_abbreviation = _TRAILING_INITIAL.search(sentence_tail) or (
                    language in _DOTTED_ORDINAL_LANGUAGES
                    and _ORDINAL_OR_REFERENCE.search(text, max(start, end - 8), end + 1)
                )
                if not is_caption and not is_abbreviation:
                    yield start, end
                    start = end
    if start < len(text):
        yield start, len(text)


def split_span_by_tokens(text: str, span: Span, max_tokens: int) -> Iterator[tuple[int, int, int]]:
    """Strip whitespace from a span and bisect it, preferably between clauses, until it fits.

    Args:
        text: The text that `span` refers to.
        span: The `(start, end)` offsets to split.
        max_tokens: The maximum token count of a resulting span.

    Yields:
        `(start, end, token_count)` for each resulting span; nothing if `span` is blank.
    """
    start, end = span
    span_text = text[start:end]
    start += len(span_text) - len(span_text.lstrip())
    end = start + len(span_text.strip())
    if start == end:
        return
    if (
        end - start <= 20 * max_tokens
        and (token_count := count_tokens(text[start:end])) <= max_tokens
    ):
        yield start, end, token_count
        return
    middle, search_radius = (start + end) // 2, min((end - start) // 4, 2000)
    matches = (
        pattern.search(text, middle - search_radius, middle + search_radius)
        for pattern in _SPLIT_PATTERNS
    )
    match = next(filter(None, matches), None) or _NUMBER_REMAINDER.match(
        text, middle, middle + search_radius
    )
    split_offset = match.end() if match else middle
    yield from split_span_by_tokens(text, (start, split_offset), max_tokens)
    yield from split_span_by_tokens(text, (split_offset, end), max_tokens)
