"""The HTML of answers and of document text."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from gatekeeper.generation.citations import find_citations
from gatekeeper.results import Context, Passage, Quote
from gatekeeper.retrieval.reading.result import DocumentSlice
from gatekeeper.server.answer_html import render_markdown
from gatekeeper.server.document_html import render_document_text, render_slice

QUOTES = [Quote("The fan is quiet.", "line 1", 0), Quote("Boot takes a minute.", "line 2", 18)]
PASSAGE = Passage("1", "notes", "Notes", "lines 1-2", 0.9, [], "", QUOTES)
CONTEXT = Context("What changed?", [], "", 0, [replace(PASSAGE, label=label) for label in "123"])


def select_texts(html, selector):
    return [node.text() for node in LexborHTMLParser(html).css(selector)]


def parse_rows(html):
    rows = LexborHTMLParser(html).css("tr")
    return [[cell.text() for cell in row.css("th, td")] for row in rows]


@pytest.mark.parametrize(
    ("text", "expected_labels"),
    [
        ("It is quiet [1-3].", ["1", "2", "3"]),
        ("🙂 **It is quiet:**[1][3]", ["1", "3"]),
        ("| Part | Source |\n|---|---|\n| Fan | [2] |", ["2"]),
        ("Sources:\n\n[1]: Notes", ["1"]),
        ("See [RFC 2], `ports[1]` and `x = [2]`.", []),
        ("```\nports = [1]\n```", []),
        ('<button data-label="1">1</button>', []),
    ],
)
def test_render_markdown_creates_button_for_each_cited_label(text, expected_labels):
    html = render_markdown(text, CONTEXT)
    assert select_texts(html, "button") == expected_labels
    assert "⟦" not in html


def test_render_markdown_links_each_marker_to_its_own_quote():
    text = "The fan is quiet now [1]. Boot takes one minute [1]."
    citations = find_citations(text, CONTEXT)
    buttons = LexborHTMLParser(render_markdown(text, CONTEXT, citations)).css("button")
    quotes = [citations[int(button.attributes["data-citation"])].quote for button in buttons]
    assert quotes == [quote.text for quote in QUOTES]


def test_render_markdown_keeps_only_web_links_active():
    html = render_markdown(
        "![chart](https://example.com/c.png) <img src=x> [a](javascript:void(0)) [b](/v1/documents)"
        ' [manual](https://example.com/m "See [1]")',
        CONTEXT,
    )
    assert select_texts(html, "[href]") == ["manual"]
    assert not select_texts(html, "img, [src], button")
    assert select_texts(html, "p")[0].startswith("chart <img src=x>")


def test_render_markdown_aligns_columns_without_inline_styles():
    html = render_markdown("| Watts |\n|--:|\n| 80 |", CONTEXT)
    assert select_texts(html, "[align=right]") == ["Watts", "80"] and "style" not in html


@pytest.mark.parametrize(
    ("text", "expected_rows"),
    [
        ("| a | b |\n|---|---|\n| 1 | 2 |\nProse.", [["a", "b"], ["1", "2"]]),
        ("a | b\n--|--\n1 | 2", [["a", "b"], ["1", "2"]]),
        ("| a | b |\n| 1 \\| 2 |  | extra |", [["a", "b"], ["1 | 2", "", "extra"]]),
        ("| a | b |\n[…]\n| - | - |\n[…]", [["a", "b"], ["[…]"], ["-", "-"]]),
        ("ps | grep x | wc\nls | sort | uniq", []),
        ("```\n| a | b |\n| 1 | 2 |\n```", []),
    ],
)
def test_render_document_text_finds_table_rows(text, expected_rows):
    assert parse_rows(render_document_text(text)) == expected_rows


@given(
    st.lists(st.sampled_from(["<img src=x>", "[a](b)", "&lt;", "|", "\n", "[…]", "--", " ", "é"])),
    st.integers(0, 30),
    st.integers(0, 30),
)
def test_render_document_text_preserves_text_and_creates_no_other_elements(parts, start, end):
    text = "".join(parts)
    body = LexborHTMLParser(render_document_text(text, range(start, end))).body
    structure = str.maketrans("", "", "|- \n")
    assert body.text().translate(structure) == text.translate(structure)
    tags = {node.tag for node in body.traverse()}
    assert tags <= {"body", "p", "mark", "table", "tbody", "tr", "th", "td"}


def test_render_document_text_joins_only_hard_wrapped_lines():
    prose = "The supplier responds to every critical fault\nwithin four hours."
    steps = "1. Save the running configuration first.\n2. Reboot."
    html = render_document_text(f"{prose}\n\n{steps}")
    assert select_texts(html, "p") == [prose.replace("\n", " "), steps]


def test_render_slice_marks_cited_row_below_its_header():
    text = "| K-100 | 8 |\n| K-200 | 24 |\n"
    document_slice = DocumentSlice(
        "models", "Models", {}, text, "| Model | Ports |", span_start=14, span_end=28
    )
    html = render_slice(document_slice)
    assert select_texts(html, "th") == ["Model", "Ports"]
    assert select_texts(html, "mark") == ["K-200", "24"]
