"""Language identification, and the terms and sentences that depend on it."""

import pytest

from gatekeeper import Document
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.text.languages import (
    detect_language,
    detect_question_language,
    guess_language,
    is_english,
)
from gatekeeper.text.sentences import find_sentence_spans
from gatekeeper.text.stemming import extract_query_terms, extract_stems
from gatekeeper.text.terms import extract_terms


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Wie teuer ist die Garage?", "de"),
        ("Welche MTU hat GigabitEthernet0/1?", "de"),
        ("Comment désactiver HTTP/2 dans le client ?", "fr"),
        ("¿Cuánto cuesta el envío?", "es"),
        ("Hoe lang duurt de levering?", "nl"),
        ("Jak zmienić hasło?", "pl"),
        ("Какой MTU у GigabitEthernet0/1 по умолчанию?", "ru"),
        ("保修期是多久？", "zh"),
    ],
)
def test_detect_question_language_short_question_returns_its_language(question, expected):
    assert detect_question_language(question) == expected


@pytest.mark.parametrize(
    "question",
    [
        "servr timout defualt",
        "Force majeure",
        "git",
        "CVE-2021-44228",
        "convert pem to der",
        "Who is José María de la Cruz?",
        "Ludwig van Beethoven",
        "",
        "\ud800 ?",
    ],
)
def test_detect_question_language_keywords_and_names_return_english(question):
    assert detect_question_language(question) == "en"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Як змінити пароль?", "uk"),
        ("Как да сменя паролата си?", "bg"),
        ("保証期間はどのくらいですか", "ja"),
        ("ﾊﾟｽﾜｰﾄﾞ", "ja"),
        ("這個產品的保固期有多長", "zh"),
        ("보증 기간", "ko"),
        ("مدت گارانتی چقدر است؟", "fa"),
        ("ما هي مدة الضمان؟", "ar"),
        ("वारंटी कितने साल की है?", "hi"),
        ("Kui kaua garantii kehtib?", "et"),
        ("ŞİFRE DEĞİŞTİRME", "tr"),
        ("សួស្តី", "und"),
        ("12 \ud800", "und"),
    ],
)
def test_guess_language_any_script_returns_its_language(text, expected):
    assert guess_language(text) == expected


def test_detect_question_language_doubtful_keywords_follow_text_language():
    assert detect_question_language("Kaution Mietvertrag") == "en"
    assert detect_question_language("Kaution Mietvertrag", frozenset({"de"})) == "de"


@pytest.mark.parametrize(
    "text",
    [
        "interface Gi0/1\n ip address 10.0.0.1 255.255.255.0\n no cdp enable\n" * 5,
        "Mar 3 10:00:01 edge sshd[77]: pam_unix(sshd:auth): rhost=ns1.example.de user=uucp\n" * 5,
        "Jürgen Müller | München | de\nZoé de Gaulle | Orléans | fr\nAna da Silva | Évora | pt",
        "for (int i = 0; i < n; i++) { del_elem(&lst, i); }",
        "The Russian word for router is маршрутизатор, and the manual uses it often.",
    ],
)
def test_is_english_logs_code_tables_and_foreign_names_return_true(text):
    assert is_english(text)


def test_detect_language_prose_returns_its_language():
    assert detect_language("La garantía cubre los defectos de fábrica durante dos años.") == "es"


def test_chunk_document_table_continues_language_of_preceding_prose():
    text = (
        "# Preise\n\nDie Preise gelten ab dem ersten Januar und sind für alle Kunden gleich.\n\n"
        "# Liste\n\nA-100 | 12,50\n\n"
        "# Notes\n\nThe prices are valid from the first of January for all of our customers."
    )
    chunks = chunk_document(Document("prices.md", text))
    assert [chunk.english for chunk in chunks] == [False, False, True]


@pytest.mark.parametrize(
    ("language", "question", "text"),
    [
        ("de", "Verträge", "Vertrag"),
        ("fr", "periodes", "période"),
        ("es", "facturaciones", "facturación"),
        ("tr", "kitapları", "kitaplar"),
        ("hi", "किताबें", "किताबों"),
        ("ar", "الكِتَاب", "كتاب"),
        ("ko", "보증기간은", "보증기간이"),
        ("th", "รับประกัน", "การรับประกันสองปี"),
    ],
)
def test_extract_query_terms_inflected_word_matches_text(language, question, text):
    text_terms = {*extract_terms(text), *extract_stems(text, language)}
    assert text_terms.intersection(extract_query_terms(question, [language]))


def test_extract_query_terms_wrong_language_still_matches_identical_word():
    assert set(extract_terms("Kündigungen")) <= set(extract_query_terms("Kündigungen", ["fr"]))


def test_extract_query_terms_omits_stop_words_but_keeps_nouns():
    terms = extract_query_terms("Quelle est la durée de l'essai ?", ["fr"])
    assert {"est", "la", "de", "l"}.isdisjoint(terms)
    assert "essai" in terms


def test_extract_query_terms_english_text_equals_extract_terms():
    question = "Which routers die when the son of the admin reboots 10.0.0.1?"
    assert extract_query_terms(question, []) == extract_terms(question)


def test_extract_terms_combining_marks_do_not_split_words():
    assert extract_terms("वारंटी। İstanbul") == ["वारंटी", "istanbul"]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Die Frist nach Abs. 2 endet am 3. Oktober. ", "Sie wird nicht verlängert."],
        ["वारंटी दो साल की है। ", "वापसी मुफ़्त है।"],
        ["هل يمكن إرجاع المنتج؟ ", "نعم خلال شهر."],
    ],
)
def test_find_sentence_spans_uses_rules_of_language(sentences):
    text = "".join(sentences)
    assert [text[start:end] for start, end in find_sentence_spans(text)] == sentences
