"""Extracts the subjects of a question: its named entities, or else its content phrases."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gatekeeper.followups.vocabulary import (
    ATTRIBUTE_NOUN,
    FUNCTION_WORD,
    HAN_CHARACTER,
    NON_SUBJECT_NAME,
    NUMBERED_NAME,
    WORD,
    build_word_pattern,
)
from gatekeeper.text.entities import extract_entities

_DETERMINER = re.compile(build_word_pattern("the a an my our your this") + r" \Z")
_VERB_FOLLOWS = re.compile(
    build_word_pattern("do does did can could will would should must") + r" \w+ \Z"
)
_VERB = re.compile(
    r"(?!кредит|лимит|бюджет|пакет|депозит|аудит|счет|ответ|отчет|сеть|\w+ость)"
    r"[а-яё]{2,}(?:[еёиюя]т|[аеиыя]ть|ся|[аи]л[аио]?)|[a-z]{3,}ed"
)


@dataclass(frozen=True)
class Topic:
    """The conversation state against which a follow-up question is resolved.

    Attributes:
        query: The previous question, rewritten to be self-contained.
        subjects: The subjects of `query`, most likely first.
        answer: The leading fact of the answer to `query`.
        answer_is_long_list: Whether the answer lists too many items to use them as subjects.
    """

    query: str
    subjects: tuple[str, ...]
    answer: str = ""
    answer_is_long_list: bool = False


def extract_subjects(question: str) -> tuple[str, ...]:
    """Return the names in `question`, or else its most likely subject phrase."""
    first_word = question.split(" ", 1)[0]
    names = [
        name
        for name in extract_names(question)
        if not NON_SUBJECT_NAME.fullmatch(name) and not (name == first_word and name.isalpha())
    ]
    if names:
        return tuple(names)
    phrases = extract_phrases(ATTRIBUTE_NOUN.sub("|", question)) or extract_phrases(question)
    for phrase in phrases:
        before = question[: question.find(phrase)]
        if _DETERMINER.search(before):
            has_verb = _VERB_FOLLOWS.search(before) and " " in phrase
            return (phrase.rpartition(" ")[0] if has_verb else phrase,)
    return tuple(phrases[:1] if HAN_CHARACTER.search(question) else phrases[-1:])


def extract_names(text: str) -> list[str]:
    """Return the names, identifiers and versions in `text`, in order of appearance.

    Chinese names are excluded, because their spelling does not distinguish them from other words.
    """
    candidates = NUMBERED_NAME.findall(text)
    for entity in extract_entities(HAN_CHARACTER.sub("，", remove_substrings(text, candidates))):
        words = re.sub(r"['’]s\b", "", entity.text).split()
        while words and FUNCTION_WORD.fullmatch(words[0]):
            del words[0]
        candidates.append(" ".join(words))
    merged_names: list[str] = []
    for name in sorted({name for name in candidates if name and name in text}, key=text.find):
        # "Amazon S3" is one name.
        continues_name = (
            merged_names
            and name[0].isupper()
            and merged_names[-1].isalpha()
            and f"{merged_names[-1]} {name}" in text
        )
        merged_names.append(f"{merged_names.pop()} {name}" if continues_name else name)
    return merged_names


def extract_phrases(text: str) -> list[str]:
    """Return the word sequences in `text` between function words, punctuation and obvious verbs."""

    def split_phrases(segment: str) -> Iterator[str]:
        without_verbs = WORD.sub(lambda word: "|" if _VERB.fullmatch(word[0]) else word[0], segment)
        return (phrase.strip() for phrase in re.split(r"[^\w\s./()-]|\.(?!\w)", without_verbs))

    segments = FUNCTION_WORD.split(text)
    phrases = [
        phrase for segment in segments for phrase in split_phrases(segment) if WORD.search(phrase)
    ]
    return phrases or [word for segment in segments for word in WORD.findall(segment)]


def remove_substrings(text: str, substrings: Sequence[str]) -> str:
    """Return `text` with each of `substrings` replaced by a comma, which separates phrases."""
    for substring in substrings:
        text = text.replace(substring, ",")
    return text


def is_identifier(name: str) -> bool:
    """Return whether `name` contains a digit, as host names and addresses do."""
    return any(map(str.isdigit, name))
