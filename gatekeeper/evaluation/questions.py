"""Define labelled questions and the text matching that evidence recall uses."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gatekeeper.chunking.document import Document, Upload

UNANSWERABLE_KIND = "unanswerable"
"""The kind of a question that the documents do not answer, regardless of its other labels."""
COUNT_KIND = "count"
"""The kind of a question whose numeric evidence matches only a whole number."""

# An address or a time is one number, so 18 matches neither 10.0.18.1 nor 06:18:30.
_NUMBER = re.compile(r"(?<![0-9A-Za-z])(?>\d+(?:[.,:]\d+)*)(?![A-Za-z])")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_CITATION_LABEL = re.compile(r"\[\d+\]")


@dataclass(frozen=True)
class Question:
    """A question with its expected answers and evidence."""

    id: str
    question: str
    answers: tuple[str, ...] = ()
    """Alternative correct answers. A question without answers and evidence is unanswerable."""
    evidence: tuple[tuple[str, ...], ...] = ()
    """Groups of alternative verbatim strings. A context needs one string from every group."""
    document: str | None = None
    """The ID of the document to search; None searches all documents."""
    kind: str = ""
    """The category by which the report groups questions."""
    depth: float | None = None
    """The relative position of the needle, from 0 (start of the corpus) to 1 (end)."""
    corpus: str | None = None
    """The key in `QuestionSet.corpora` of the corpus to search; None if the set has one corpus."""
    history: tuple[dict[str, str], ...] = field(default=(), hash=False)
    """The earlier chat messages, each with `role` and `content`."""

    @property
    def is_answerable(self) -> bool:
        """Whether the question has an expected answer or evidence."""
        return bool(self.answers or self.evidence)

    def is_covered_by(self, context: str) -> bool:
        """Return whether `context` contains a string of every evidence group, once normalized."""
        return not self.find_missing_groups(context)

    def is_count_value(self, text: str) -> bool:
        """Return whether the evidence `text` is a number that must equal one in the context."""
        return self.kind == COUNT_KIND and _NUMBER.fullmatch(text.strip()) is not None

    def find_missing_groups(self, context: str) -> list[tuple[str, ...]]:
        """Return the evidence groups of which `context` contains no string."""
        normalized = normalize_text(context)

        def is_present(text: str) -> bool:
            if self.is_count_value(text):
                return _extract_numbers(text) <= _extract_numbers(context)
            return normalize_text(text) in normalized

        return [group for group in self.evidence if not any(map(is_present, group))]


@dataclass(frozen=True)
class QuestionSet:
    """Labelled questions with the corpus, or the separate corpora, that they are about."""

    name: str
    documents: list[Document]
    """The text of the corpus, in reading order; empty if the set has `corpora`."""
    questions: list[Question]
    files: list[Upload] = field(default_factory=list)
    """The files that `documents` were read from, if any. They are indexed instead of the text."""
    corpora: dict[str, "QuestionSet"] = field(default_factory=dict)
    """The corpora that are indexed separately, by name, each as a set without questions."""

    def select_corpus(self, corpus: str | None) -> "QuestionSet":
        """Return a set with only the documents and questions of `corpus`, a `Question.corpus`."""
        if corpus is None:
            return self
        questions = [question for question in self.questions if question.corpus == corpus]
        return replace(self.corpora[corpus], name=self.name, questions=questions)

    def split_by_corpus(self) -> list["QuestionSet"]:
        """Return one set per corpus that has questions. All have this set's name."""
        names = dict.fromkeys(question.corpus for question in self.questions)
        return [self.select_corpus(name) for name in names]


def normalize_text(text: str) -> str:
    """Apply NFKC and case folding to `text`, and keep only its letters and digits."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def find_number_spans(number: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each whole number in `text` that equals `number`."""
    expected = _extract_numbers(number)
    for match in _NUMBER.finditer(_CITATION_LABEL.sub(lambda label: " " * len(label[0]), text)):
        if _THOUSANDS_SEPARATOR.sub("", match[0]) in expected:
            yield match.span()


def _extract_numbers(text: str) -> set[str]:
    """Return the numbers in `text` without thousands separators, ignoring citation labels."""
    text = _CITATION_LABEL.sub(" ", unicodedata.normalize("NFKC", text))
    return set(_NUMBER.findall(_THOUSANDS_SEPARATOR.sub("", text)))
