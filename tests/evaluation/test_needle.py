"""The needle-in-a-haystack generator: determinism, needle placement and label validity."""

import re
from collections import Counter

import pytest

from gatekeeper import Document
from gatekeeper.errors import InputError
from gatekeeper.evaluation.needle import generate
from gatekeeper.evaluation.needle.topics import FACILITIES, FACILITY_TOPICS, SINGLE_HOP_TOPICS
from gatekeeper.evaluation.questions import normalize_text
from gatekeeper.text.terms import extract_terms
from gatekeeper.text.tokens import count_tokens

DEPTHS = (0, 0.25, 0.5, 0.75, 1)
DEVICE_PATTERN = re.compile(r"[a-z]{3}-[a-z]+-\d{3}")


@pytest.fixture(scope="module")
def haystack():
    return generate(seed=3, depths=DEPTHS, questions=180)


def join_documents(haystack):
    return "\n\n".join(document.text for document in haystack.documents)


def count_corpus_tokens(haystack):
    return count_tokens(
        "\n\n".join(f"{document.title}\n{document.text}" for document in haystack.documents)
    )


def select_questions(haystack, kind):
    questions = [question for question in haystack.questions if question.kind == kind]
    assert questions
    return questions


def build_statement_pattern(topic, subject):
    """Return a regex for any statement on `topic` about `subject`, below the topic's header."""
    pattern = re.escape(topic.statement).replace(r"\{subject\}", subject)
    pattern = re.sub(r"\\\{\w+\\\}", r"[^|\n]+?", pattern)
    return re.escape(topic.header) + r"\n(?:.+\n)*?" + pattern if topic.header else pattern


def parse_question(question):
    """Return the topic that `question` was generated from, and the device that it names."""
    device = DEVICE_PATTERN.search(question.question)[0]
    template = question.question.replace(device, "{subject}")
    return next(
        topic for topic in SINGLE_HOP_TOPICS if template in (topic.question, topic.paraphrase)
    ), device


def assert_needles_occur_once_at_depth(haystack, tolerance):
    text = join_documents(haystack)
    normalized_text, total_tokens = normalize_text(text), count_tokens(text)
    for question in haystack.questions:
        for (statement,) in question.evidence:
            assert normalized_text.count(normalize_text(statement)) == 1
            depth = count_tokens(text[: text.index(statement)]) / total_tokens
            assert depth == pytest.approx(question.depth, abs=tolerance)


def test_generate_with_same_seed_is_deterministic():
    first = generate(seed=1, pages=30, questions=18)
    assert first == generate(seed=1, pages=30, questions=18)
    assert first.questions != generate(seed=2, pages=30, questions=18).questions


def test_generate_creates_five_equal_parts_of_360_token_pages(haystack):
    assert Counter(document.metadata["part"] for document in haystack.documents) == dict.fromkeys(
        range(1, 6), 100
    )
    assert all(300 < count_tokens(document.text) < 380 for document in haystack.documents)
    ids = [document.id for document in haystack.documents]
    assert ids == sorted(set(ids))


def test_generate_balances_questions_over_kinds_and_depths(haystack):
    assert set(Counter(question.kind for question in haystack.questions).values()) == {20}
    kind_depth_counts = Counter(
        (question.kind, question.depth) for question in haystack.questions if question.is_answerable
    )
    assert len(kind_depth_counts) == 8 * len(DEPTHS)
    assert set(kind_depth_counts.values()) == {4}


def test_generate_with_consecutive_seeds_covers_every_kind_at_every_depth():
    pooled = [
        question
        for seed in range(9)
        for question in generate(seed=seed, pages=15, depths=(0, 0.5, 1), questions=12).questions
    ]
    assert set(Counter(question.kind for question in pooled).values()) == {12}
    assert (
        len({(question.kind, question.depth) for question in pooled if question.is_answerable})
        == 8 * 3
    )


def test_generate_with_default_depth_puts_evidence_in_middle_part():
    haystack = generate(seed=4, pages=100)
    middle_text = " ".join(
        document.text for document in haystack.documents if document.metadata["part"] == 3
    )
    assert all(question.is_covered_by(middle_text) for question in haystack.questions)


def test_answer_occurs_in_evidence_but_not_in_question(haystack):
    for question in haystack.questions:
        if question.is_answerable:
            assert question.answers[0] in question.evidence[-1][0]
            assert question.answers[0] not in question.question


def test_filler_never_duplicates_needle_or_answers_unanswerable_question(haystack):
    text = join_documents(haystack)
    for question in haystack.questions:
        if question.kind not in ("joined", "no keywords"):
            topic, device = parse_question(question)
            device_pages = "\n\n".join(
                document.text for document in haystack.documents if device in document.text
            )
            assert (
                len(re.findall(build_statement_pattern(topic, device), device_pages))
                == question.is_answerable
            )
    assert all(
        parse_question(question)[1] in text for question in select_questions(haystack, "no answer")
    )


def test_filler_mentions_needle_devices_several_times(haystack):
    text = join_documents(haystack)
    mentions = [
        text.count(parse_question(question)[1]) for question in select_questions(haystack, "prose")
    ]
    assert sum(mentions) / len(mentions) > 3


def test_paraphrase_shares_no_keyword_with_statement():
    for topic in SINGLE_HOP_TOPICS:
        statement_text = re.sub(r"\{\w+\}", "", f"{topic.header} {topic.statement}")
        assert not set(extract_terms(topic.paraphrase.format(subject=""))) & set(
            extract_terms(statement_text)
        )
    for topic in FACILITY_TOPICS:
        for statement_name, question_name in FACILITIES.items():
            statement_text = re.sub(
                r"\{\w+\}", "", topic.statement.replace("{subject}", statement_name)
            )
            assert not set(extract_terms(topic.question.format(subject=question_name))) & set(
                extract_terms(statement_text)
            )


def test_two_hop_facts_are_on_separate_pages_and_only_first_names_device(haystack):
    for question in select_questions(haystack, "joined"):
        (first,), (second,) = question.evidence
        device = DEVICE_PATTERN.search(question.question)[0]
        assert device in first and device not in second
        assert not any(question.is_covered_by(document.text) for document in haystack.documents)


def test_decoys_occur_in_first_and_last_part_and_are_not_evidence():
    haystack = generate(seed=5, pages=50, questions=36)
    for question in select_questions(haystack, "decoy"):
        topic, device = parse_question(question)
        for part in (1, 5):
            text = "\n\n".join(
                document.text
                for document in haystack.documents
                if document.metadata["part"] == part
            )
            assert re.search(build_statement_pattern(topic, device[:-3] + r"\d{3}"), text)
            assert not question.is_covered_by(text)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("max_tokens", "questions", "depths"),
    [(3000, 12, (0.5,)), (5000, 20, (0.5,)), (7000, 20, DEPTHS)],
)
def test_generate_with_max_tokens_fits_the_limit(seed, max_tokens, questions, depths):
    haystack = generate(seed=seed, max_tokens=max_tokens, questions=questions, depths=depths)
    assert 0.85 * max_tokens < count_corpus_tokens(haystack) <= max_tokens
    assert len(haystack.questions) == questions
    assert_needles_occur_once_at_depth(haystack, 0.16)


@pytest.mark.parametrize("separator", ["\n\n", "\n", " "])
@pytest.mark.parametrize("max_tokens", [None, 4000])
def test_generate_with_documents_inserts_needles_and_keeps_text(separator, max_tokens):
    lines = [[f"Apple tree {row} in field {n} bore well." for row in range(300)] for n in range(4)]
    documents = [
        Document(id=f"field-{n}", text=separator.join(rows), metadata={"farm": "a"})
        for n, rows in enumerate(lines)
    ]
    haystack = generate(
        seed=1, documents=documents, questions=12, depths=DEPTHS, max_tokens=max_tokens
    )
    assert_needles_occur_once_at_depth(haystack, 0.15)
    kept_lines = re.findall(r"Apple tree .*? bore well\.", join_documents(haystack))
    original_lines = [line for rows in lines for line in rows]
    assert kept_lines == (original_lines[: len(kept_lines)] if max_tokens else original_lines)
    assert (haystack.documents[0].id, haystack.documents[0].metadata) == ("field-0", {"farm": "a"})
    assert max_tokens is None or 0.9 * max_tokens < count_corpus_tokens(haystack) <= max_tokens


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_tokens": 3000}, "60 questions do not fit at depth 0.5"),
        ({"max_tokens": 200}, "at least 1,000"),
        ({"pages": 2}, "pages is 2"),
        ({"questions": 0}, "questions is 0"),
        ({"depths": [50]}, "from 0"),
        ({"depths": []}, "one or more"),
        ({"documents": []}, "contains no text"),
        ({"documents": [Document(id="a", text="Too short.")]}, "do not fit"),
    ],
)
def test_generate_with_invalid_arguments_raises_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        generate(seed=1, **arguments)
