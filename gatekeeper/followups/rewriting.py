"""Tracks the topic across turns and applies the rewriting rule that matches each question."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gatekeeper.followups.coreference import (
    MAX_SUBJECTS,
    find_anaphor,
    resolve_anaphor,
)
from gatekeeper.followups.ellipsis import resolve_ellipsis
from gatekeeper.followups.subjects import Topic, extract_names, extract_phrases, extract_subjects
from gatekeeper.followups.vocabulary import AUXILIARY_VERB, PRONOUN, QUESTION_WORDS
from gatekeeper.history import parse_turns
from gatekeeper.results import LOW_CONFIDENCE_WARNING
from gatekeeper.text.masking import MASK, Masker, get_last_line
from gatekeeper.text.not_found import is_not_found_answer

_MAX_HISTORY_TURNS = 40
_MAX_SUBJECT_TURNS = 16
_MAX_TURN_CHARS = 500
# Lead-ins, and the headings, labels, markers and warning around an extracted answer.
_NON_ANSWER_LINE = re.compile(
    rf".*:|#+ .*|```\w*|\[(?:…|S*\d+)\](?: \S+)?|{re.escape(LOW_CONFIDENCE_WARNING)}"
)
_LEAD_IN = re.compile(
    r"\W*(?:(?:ok(?:ay)?|thanks|so|хорошо|спасибо)[,.!]? )?"
    r"(?P<conjunction>(?:and|but|а|и)\b,? |那么?[，,]?(?![个台些里]))?"
    r"(?P<what_about>(?:what|how) about |same (?:question )?(?=for )"
    r"|(?:что |как )?насч[её]т |что с )?",
    re.IGNORECASE,
)


def standalone(question: str, history: Sequence[Mapping[str, Any]]) -> str:
    """Rewrite a follow-up question as a self-contained query for retrieval and scoring.

    Args:
        question: The user's latest question.
        history: The earlier chat messages, each with `role` and `content`.

    Returns:
        The rewritten query, or `question` unchanged if it does not depend on `history`.
        A rewritten query has no credentials: without their labels, they could not be masked later.

    Raises:
        InputError: `history` is not a list of valid messages.
    """
    topic = None
    is_topic_turn = False
    masker = Masker()
    turns = _remove_credentials(history, masker)
    for role, text in turns:
        if role == "user":
            # Turns without content words, such as "Thanks" and "Why?", do not change the topic.
            is_topic_turn = bool(extract_phrases(text[:_MAX_TURN_CHARS]) or PRONOUN.search(text))
            if is_topic_turn:
                topic = _resolve_question(text[-_MAX_TURN_CHARS:], topic)
        elif topic and is_topic_turn:
            topic = replace(
                topic, answer=_extract_leading_fact(text), answer_is_long_list=_is_long_list(text)
            )
    if topic is None or len(question) > _MAX_TURN_CHARS:
        return question
    lead = get_last_line(turns[-1][1])
    masked_question = masker.mask_text(question, lead=lead, replacement="")
    query = _resolve_question(masked_question, topic).query
    # An unchanged question keeps the credentials that its own labels identify.
    is_maskable = Masker().mask_text(question, replacement="") == masked_question
    return question if query == masked_question and is_maskable else query.strip() or MASK


def extract_earlier_texts(history: Sequence[Mapping[str, Any]]) -> list[tuple[str, str]]:
    """Return the role and text of the latest messages that may name the conversation's subject.

    An answer is reduced to its leading fact, and precedes its question: searched from the end,
    the user's own words come first. The texts have no credentials.
    """
    texts: list[tuple[str, str]] = []
    for role, text in _remove_credentials(history, Masker())[-_MAX_SUBJECT_TURNS:]:
        if role == "user":
            texts.append((role, text[-_MAX_TURN_CHARS:]))
        else:
            texts.insert(-1, (role, _extract_leading_fact(text)))
    return texts


def _remove_credentials(
    history: Sequence[Mapping[str, Any]], masker: Masker
) -> list[tuple[str, str]]:
    """Return the role and text of the latest messages, without the credentials `masker` finds."""
    turns, lead = [], ""
    for role, original_text in parse_turns(history)[-_MAX_HISTORY_TURNS:]:
        text = masker.mask_text(original_text, lead=lead, replacement="")
        lead = get_last_line(text)
        turns.append((role, text))
    return turns


def _extract_leading_fact(answer: str) -> str:
    """Return the first content line of `answer`, or all lines if each is a single word."""
    if is_not_found_answer(answer):
        return ""
    text = answer[:_MAX_TURN_CHARS].replace("**", "")
    lines = [line.lstrip("-*• ") for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if not _NON_ANSWER_LINE.fullmatch(line)] or [""]
    return ", ".join(lines) if all(len(line.split()) == 1 for line in lines) else lines[0]


def _is_long_list(answer: str) -> bool:
    return max(answer.count("\n"), answer.count(",")) > MAX_SUBJECTS


def _resolve_question(question: str, topic: Topic | None) -> Topic:
    """Return the topic after `question`, whose `query` is the self-contained question."""
    unchanged = Topic(question, extract_subjects(question))
    lead_in = _LEAD_IN.match(question)
    if topic is None or lead_in is None:
        return unchanged
    body = " ".join(question[lead_in.end() :].split())
    if anaphor := find_anaphor(body, topic):
        return resolve_anaphor(body, anaphor, topic) or unchanged
    fragment = body.rstrip("?？.。!！呢 ")
    has_question_word = bool(re.search(QUESTION_WORDS, body))
    is_sentence = has_question_word or AUXILIARY_VERB.search(body)
    is_continuation = (
        lead_in["conjunction"] or lead_in["what_about"] or body.rstrip("?？").endswith("呢")
    )
    is_bare_name = extract_names(fragment) == [fragment] and re.search(r"\d", fragment)
    if fragment and not is_sentence and (is_continuation or is_bare_name):
        return resolve_ellipsis(fragment, topic) or unchanged
    if not extract_phrases(body):
        requests_detail = has_question_word or re.search(
            r"(?i)more|elaborate|explain|подробнее|详细", body
        )
        return replace(topic, query=f"{topic.query} {body}") if requests_detail else unchanged
    return unchanged
