"""Resolves anaphors: expressions such as "it" and "that device" that refer to an earlier turn."""

import re
from dataclasses import replace

from gatekeeper.followups.subjects import (
    Topic,
    extract_names,
    extract_phrases,
    is_identifier,
    remove_substrings,
)
from gatekeeper.followups.vocabulary import (
    ATTRIBUTE_NOUN,
    AUXILIARY_VERB,
    CATEGORY_NOUN,
    FUNCTION_WORD,
    HAN_CHARACTER,
    NON_SUBJECT_NAME,
    PRONOUN,
    WORD,
    build_word_pattern,
)
from gatekeeper.text.entities import extract_entities
from gatekeeper.text.terms import extract_terms

MAX_SUBJECTS = 5
_DEMONSTRATIVE = re.compile(
    rf"(?i:(?:\A|(?<= ))(?:this|these|those|that|эт(?:от|а|о|и|ого|ой|ом|у|их)) )(?P<noun>[\w-]+)"
    rf"|(?:[这那][个台些家款份]|(?<!应)该)(?P<han>{CATEGORY_NOUN}|\w\w)"
)
# An "it" that refers to nothing, as in "Is it possible to…".
_DUMMY_IT = re.compile(
    r"\bit(?:'s| is)? (?:(?:takes?|costs?) (?:\w+ ){0,3}to|means? (?:when|if|to)|true that"
    r"|(?:possible|necessary|safe|legal|ok|okay|allowed|required|better|best|mandatory"
    r"|important|hard|easy|difficult|normal|wise|recommended|advisable|cheaper|faster"
    r"|acceptable|permitted|illegal|a good idea) (?:to|for|that))"
    r"\b(?!.*\bits?\b)|\btime is it\b",
    re.IGNORECASE,
)
_POSSESSIVE = re.compile(r"(?i)its|their|his")
_PLURAL = re.compile(r"(?i)the[ym]|their|th[eo]se .*|они|н?их|эти .*|.们|.些.*")
_PERSON = re.compile(r"(?i)he|him|his|she|her|[他她]")
_CLAUSE_BREAK = re.compile(
    r"[,;?，；？]|\. |"
    + build_word_pattern(
        "and if when before after so because until once while unless that и если когда"
    )
)
_SPEAKER_ACTION = re.compile(r"(?i)\b(?:I|we|you) \w+")
_LOCATIVE_THERE = re.compile(
    r"(?i)(?<!\bis )(?<!\bare )(?<!\bwas )(?<!\bwere )\bthere(?=\W*\Z)|\bтам\b"
)
_WHO_QUESTION = re.compile(build_word_pattern("who whom кто кем кому", "谁 哪位"))
_BIOGRAPHY_QUESTION = re.compile(r"(?i)\W*(?:who (?:is|was|are|were)|кто так\w+|是谁)\W*")
_WHICH_QUESTION = re.compile(
    r"(?i)(?:\b(?:which|what|как(?:ой|ая|ое|ие|ого|ом|ую|их)) |哪[个台些种家款])(?P<noun>\w+)"
)


def find_anaphor(question: str, topic: Topic) -> re.Match[str] | None:
    """Find an expression in `question` that refers to `topic`.

    Returns:
        The match, or None if there is no anaphor or its antecedent is in `question` itself.
    """
    for match in _DEMONSTRATIVE.finditer(question):
        noun, before = match["noun"] or match["han"], question[: match.start()]
        is_topic_noun = re.fullmatch(CATEGORY_NOUN, noun) or (
            set(extract_terms(noun)) & set(extract_terms(topic.query))
        )
        is_relative = match[0].startswith("that") and re.search(r"(?i)(?:the|which) \w+ \Z", before)
        if is_topic_noun and not is_relative and not extract_names(question[match.end() :])[:1]:
            return match
    pronoun = PRONOUN.search(question) or _LOCATIVE_THERE.search(question)
    if pronoun is None or _DUMMY_IT.search(question):
        return None
    before = question[: pronoun.start()]
    *previous_clauses, current_clause = _CLAUSE_BREAK.split(before)
    if extract_phrases(_SPEAKER_ACTION.sub("", " ".join(previous_clauses))):
        return None
    # The antecedent is in the same clause in "Does edge-9 save its log?", but not in
    # "Is edge-9 near it?".
    if _POSSESSIVE.fullmatch(pronoun[0]) or pronoun[0] == "其":
        words = WORD.findall(" ".join(extract_phrases(ATTRIBUTE_NOUN.sub(" ", current_clause))))
        if len(words) > 1 or (words and pronoun[0] == "其"):
            return None
    return pronoun


def resolve_anaphor(question: str, anaphor: re.Match[str], topic: Topic) -> Topic | None:
    """Replace the `anaphor` in `question` with its referents from `topic`.

    Returns:
        The new topic, whose `query` is the rewritten question, or None if no referent fits.
    """
    if (
        topic.answer_is_long_list
        and _PLURAL.fullmatch(anaphor[0])
        and _WHICH_QUESTION.search(topic.query)
    ):
        # A few names would misrepresent the whole list, so repeat the question that produced it.
        return replace(topic, query=f"{topic.query} {question}")
    subjects = find_referents(anaphor[0], topic)
    if not subjects or (_PERSON.fullmatch(anaphor[0]) and is_identifier(subjects[0])):
        return None
    replacement = ", ".join(subjects) + ("'s" if _POSSESSIVE.fullmatch(anaphor[0]) else "")
    if anaphor[0] == "there":
        replacement = f"in {replacement}"
    return Topic(question[: anaphor.start()] + replacement + question[anaphor.end() :], subjects)


def prepend_subjects(question: str, subjects: tuple[str, ...]) -> Topic | None:
    """Return a topic whose query is `question` prefixed with `subjects`; None without any."""
    return Topic(f"{', '.join(subjects)}: {question}", subjects) if subjects else None


def find_referents(pronoun: str, topic: Topic) -> tuple[str, ...]:
    """Return the subjects of `topic` that `pronoun` refers to: at most one, unless it is plural.

    They come from the previous answer if the previous question asked who or which, and otherwise
    from that question.
    """
    query = topic.query
    named_subjects = [
        name for name in topic.subjects if name[0].isalpha() and name in extract_names(query)
    ]
    which_match = _WHICH_QUESTION.search(query)
    noun = (
        which_match["noun"] if which_match and not FUNCTION_WORD.match(which_match["noun"]) else ""
    )
    if _WHO_QUESTION.search(query):
        is_biography = _BIOGRAPHY_QUESTION.fullmatch(remove_substrings(query, named_subjects))
        refers_to_answer = not is_biography and (
            bool(_PERSON.fullmatch(pronoun) or _PLURAL.fullmatch(pronoun))
            or not (pronoun.lower() in ("it", "its", "它", "оно") or re.search(r"\d", query))
        )
    else:
        # "Which site is edge-7 in?" is still about edge-7.
        auxiliary_prefix = rf"{AUXILIARY_VERB.pattern} (?:the )?"
        is_grammatical_subject = any(
            re.search(auxiliary_prefix + re.escape(name), query) for name in named_subjects
        )
        refers_to_answer = bool(noun) and not (
            named_subjects and (is_grammatical_subject or ATTRIBUTE_NOUN.match(noun))
        )
    subjects = (_extract_answer_subjects(topic, noun) if refers_to_answer else ()) or topic.subjects
    return subjects[: MAX_SUBJECTS if _PLURAL.fullmatch(pronoun) else 1]


def _extract_answer_subjects(topic: Topic, noun: str) -> tuple[str, ...]:
    """Return the names, or else the first phrase, that the answer adds to the question."""
    query_terms = set(extract_terms(topic.query))
    new_names = [
        name
        for name in extract_names(topic.answer)
        if not query_terms.issuperset(extract_terms(name))
    ]
    new_names = [name for name in new_names if not NON_SUBJECT_NAME.fullmatch(name)]
    # Capitalization at the start of a sentence is weak evidence of a name.
    if (
        len(new_names) > 1
        and new_names[0].isalpha()
        and topic.answer.startswith(new_names[0])
        and noun
    ):
        new_names = [name for name in new_names if re.search(r"\d", name)] or new_names
    if new_names:
        return tuple(
            name for name in new_names if is_identifier(name) == is_identifier(new_names[0])
        )
    if topic.answer[:1].isdigit():  # The answer is a quantity.
        return ()
    if HAN_CHARACTER.search(topic.answer):
        return tuple(entity.text for entity in extract_entities(topic.answer, query_terms))[:1]
    phrases = [
        phrase
        for phrase in extract_phrases(topic.answer)
        if not query_terms.issuperset(extract_terms(phrase))
    ]
    return tuple(" ".join(phrase.split()[:3]) for phrase in phrases[:1])
