"""Completes elliptical questions, such as "What about edge-9?" and "And the MTU?"."""

import re
from difflib import SequenceMatcher

from gatekeeper.followups.coreference import find_referents, prepend_subjects
from gatekeeper.followups.subjects import (
    Topic,
    extract_names,
    extract_phrases,
    extract_subjects,
    is_identifier,
    remove_substrings,
)
from gatekeeper.followups.vocabulary import (
    ATTRIBUTE_NOUN,
    HAN_CHARACTER,
    NON_SUBJECT_NAME,
    NUMBERED_NAME,
    PREPOSITION,
)

_NUMBER = re.compile(r"(?<![A-Za-z\d.:/(-])\d+(?![A-Za-z\d(]|[-./:]\w)")


def resolve_ellipsis(fragment: str, topic: Topic) -> Topic | None:
    """Substitute a new subject into the previous question, or ask about a new attribute.

    Args:
        fragment: The elliptical question without its lead-in ("what about") and punctuation.
        topic: The previous question and its subjects.

    Returns:
        The new topic, whose `query` is the completed question, or None if no rule applies.
    """
    preposition = PREPOSITION.match(fragment)
    query = topic.query
    new_names = extract_names(fragment) or _NUMBER.findall(fragment)
    if ATTRIBUTE_NOUN.search(remove_substrings(fragment, NUMBERED_NAME.findall(fragment))):
        has_explicit_subject = any(not NON_SUBJECT_NAME.fullmatch(name) for name in new_names)
        return (
            None
            if has_explicit_subject
            else prepend_subjects(f"{fragment}?", find_referents("it", topic))
        )
    old_names = extract_names(query) + _NUMBER.findall(query)
    for new_name in new_names:
        candidates = [
            old_name
            for old_name in old_names
            if _classify_name(old_name) == _classify_name(new_name)
        ]
        if not candidates and not NON_SUBJECT_NAME.fullmatch(new_name) and not new_name.isdigit():
            candidates = [
                old_name
                for old_name in topic.subjects
                if not preposition or preposition[0] + old_name in query
            ]
        if candidates := [old_name for old_name in candidates if old_name in query]:
            old_name = max(
                candidates, key=lambda name: SequenceMatcher(None, name, new_name).ratio()
            )
            old_names = [name for name in old_names if name != old_name]
            query = _replace_name(
                query,
                old_name.split()[-1] if _is_bare_version(old_name, new_name) else old_name,
                new_name,
            )
        elif query != topic.query and not HAN_CHARACTER.search(query):
            query = _replace_name(query, new_names[0], ", ".join(new_names))
    if query != topic.query:
        return Topic(query, extract_subjects(query))
    if preposition:
        trailing_phrase = rf"\b{re.escape(preposition[0])}(?:the |an? )?[a-zа-яё]+\W*\Z|\W*\Z"
        query = f"{re.sub(trailing_phrase, '', query).rstrip()} {fragment}?"
        return Topic(query, topic.subjects)
    if not topic.subjects or not extract_phrases(fragment) or len(fragment.split()) > 4:
        return None
    old_name = topic.subjects[0]
    if new_names or old_name in old_names:
        return prepend_subjects(f"{fragment}?", find_referents("it", topic))
    new_name = re.sub(r"(?i)^(?:the|an?) ", "", fragment)
    # A word without an article replaces the final word: "the notice period for acme" followed by
    # "what about globex".
    if new_name == fragment and (last_word := re.search(r"\b(?:for|of|at|in) (\w+)\W*\Z", query)):
        old_name = last_word[1]
    return Topic(_replace_name(query, old_name, new_name), (new_name,))


def _replace_name(text: str, old_name: str, new_name: str) -> str:
    """Replace only whole occurrences of `old_name`: edge-1 does not match inside edge-10."""
    whole_name_pattern = rf"(?<![\w./-]){re.escape(old_name)}(?![./-]?\w)"
    return (
        re.sub(whole_name_pattern, lambda _: new_name, text, flags=re.ASCII)
        if old_name.isascii()
        else text.replace(old_name, new_name)
    )


def _is_bare_version(old_name: str, new_name: str) -> bool:
    """Return whether only the number is replaced, as in "release 7.1" followed by "And 7.2?"."""
    return bool(NUMBERED_NAME.fullmatch(old_name)) and new_name[0].isdigit()


def _classify_name(name: str) -> str:
    """Return the category of `name`. A name preferably replaces another of the same category."""
    if name.isdigit():
        return "number"
    if NUMBERED_NAME.fullmatch(name):
        return "version"
    if is_identifier(name):
        return "host" if name[0].isalpha() else "address"
    return "acronym" if name.isupper() else "name"
