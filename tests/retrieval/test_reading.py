"""Reading a section of a document, or the text around a citation."""

import json
import random

import pytest

from gatekeeper import Document, Gatekeeper, Settings, Upload
from gatekeeper.cli import main
from gatekeeper.errors import DocumentNotFoundError, InputError
from gatekeeper.text.tokens import count_tokens

from support.generated_documents import generate_markdown

SECRET = "Xk29fjq81LmzP"
ROWS = "".join(f"| P{number} | {number * 3} |\n" for number in range(300))
MANUAL = f"""# Linux
Use a recent kernel.
## Setup
Run the installer.
## Prices
| Part | Price |
|---|---|
{ROWS}
# Windows
## Setup
Open the wizard. The admin password: {SECRET}

# 7.2 Notice
Give 30 days.
"""


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    keeper = Gatekeeper(tmp_path_factory.mktemp("reading") / "index")
    keeper.add(Document("manual", MANUAL, "Manual", {"tenant": "a"}), embed="later")
    return keeper


def read_all_slices(keeper, source, **arguments):
    """Return the slice for `arguments`, with those that its cursors lead to, in order."""
    slices = [keeper.read_document(source, **arguments)]
    while cursor := slices[0].previous_cursor:
        slices.insert(0, keeper.read_document(source, cursor=cursor, **arguments))
    while cursor := slices[-1].next_cursor:
        slices.append(keeper.read_document(source, cursor=cursor, **arguments))
    return slices


def test_read_document_generated_documents_are_covered_once_within_budget(tmp_path):
    keeper = Gatekeeper(tmp_path / "index", settings=Settings(chunk_tokens=60))
    generator = random.Random(3)
    texts = [generate_markdown(generator, is_verbatim=True) for _ in range(7)]
    keeper.add([Document(str(index), text) for index, text in enumerate(texts)], embed="later")
    for index, text in enumerate(texts):
        body, budget = text[text.index("The pump has") :], generator.choice([32, 90, 400])
        start = text.index("e", generator.randrange(len(text) - len(body), len(text) - 9))
        slices = read_all_slices(keeper, str(index), start=start, end=start + 1, budget=budget)

        assert "".join(item.text for item in slices) == body
        for item in slices:
            assert text[item.start : item.end] == item.text
            assert count_tokens(item.lead) + count_tokens(item.text) == item.tokens <= budget
        [cited] = [item for item in slices if item.span_start is not None]
        assert (cited.start + cited.span_start, cited.start + cited.span_end) == (start, start + 1)

        masked = read_all_slices(keeper, str(index), budget=max(budget, 90), mask=True)
        assert "".join(item.text for item in masked) == body.replace(SECRET, "[masked]")


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("Linux > Setup", "## Setup\nRun the installer."),
        ("# 7.2 notice", "# 7.2 Notice\nGive 30 days."),
        ("Notice", "# 7.2 Notice\nGive 30 days."),
        ("7.2", "# 7.2 Notice\nGive 30 days."),
    ],
)
def test_read_document_heading_returns_only_its_section(reader, heading, expected):
    result = reader.read_document("manual", heading=heading)
    assert result.text.strip() == expected
    assert (result.previous_cursor, result.next_cursor, result.outline) == (None, None, [])


def test_read_document_long_section_continues_through_subsections(reader):
    slices = read_all_slices(reader, "manual", heading="Linux", budget=300)
    assert "".join(item.text for item in slices) == MANUAL[: MANUAL.index("# Windows")]
    assert {item.lead for item in slices[1:]} == {"| Part | Price |"}


def test_read_document_repeated_heading_lists_other_matches(reader):
    result = reader.read_document("manual", heading="Setup")
    assert "installer" in result.text and "2 sections match" in result.warnings[0]
    assert [entry.heading for entry in result.outline] == ["Windows > Setup"]


def test_read_document_unknown_heading_returns_nearest_headings(reader):
    result = reader.read_document("manual", heading="Pricing")
    assert not result.text and "'Pricing'" in result.reason and len(result.outline) == 6
    outline = reader.read_document("manual", heading="Pricing", budget=32).outline
    assert len(outline) < 6 and "Linux > Prices (line 5)" in map(str, outline)
    assert {"Windows (line 309)", "Windows > Setup (line 310)"} <= set(map(str, result.outline))


@pytest.mark.parametrize(
    "arguments",
    [
        {"quote": "P150 | 450"},
        {"quote": "Part […] p150  450"},
        {"quote": "P150 | 450", "start": 3, "end": 13},
        {"start": MANUAL.index("P150"), "end": MANUAL.index("P150") + 10},
    ],
)
def test_read_document_cited_row_has_header_and_span(reader, arguments):
    result = reader.read_document("manual", budget=60, **arguments)
    assert result.text[result.span_start : result.span_end] == "P150 | 450"
    assert "P149" in result.text and "P151" in result.text
    assert (result.lead, result.headings) == ("| Part | Price |", ["Linux", "Prices"])
    assert result.metadata == {"tenant": "a"}


def test_read_document_converted_file_resolves_citation_location_and_offsets(keeper, tmp_path):
    rows = "".join(f"P{number},{number * 3}\n" for number in range(200))
    (path := tmp_path / "a.csv").write_text(f"Part,Price\n{rows}")
    keeper.add(Upload("prices", path), embed="later")
    citation = keeper.ask("What is the price of P150?").citations[-1]

    result = keeper.read_document("prices", start=citation.start, end=citation.end, budget=200)
    assert result.text[result.span_start : result.span_end] == citation.quote
    assert "P150" in keeper.read_document("prices", location=citation.location, budget=60).text
    assert (
        keeper.read_document("prices", budget=9000)
        .text[citation.start :]
        .startswith(citation.quote)
    )


@pytest.mark.parametrize("location", ["line 158", "lines 158-160", "line 158; line 3"])
def test_read_document_line_location_returns_surrounding_lines(reader, location):
    assert (
        "| P149 | 447 |\n| P150 | 450 |"
        in reader.read_document("manual", location=location, budget=60).text
    )


@pytest.mark.parametrize(
    "arguments", [{"location": "page 2"}, {"quote": "zebra"}, {"start": 99999}]
)
def test_read_document_unknown_citation_has_reason(reader, arguments):
    result = reader.read_document("manual", **arguments)
    assert not result.text and repr(*arguments.values()) in result.reason


def test_read_document_offsets_after_chunk_without_offsets_select_span(keeper):
    text = f"# Plan\n![a](data:image/png;base64,{'iVBO' * 30})\n# Code\nif ready:\n    start()"
    keeper.add(Document("a", text), embed="later")
    result = keeper.read_document("a", start=text.index("  start"), end=len(text))
    assert result.text[result.span_start : result.span_end] == "  start()"


def test_read_document_both_stores_return_section_within_filter(index_location):
    keeper = Gatekeeper(index_location)
    keeper.add(Document("manual", MANUAL, metadata={"tenant": "a"}), embed="later")
    result = keeper.read_document("manual", heading="Notice", where={"tenant": "a"})
    assert MANUAL[result.start : result.end] == result.text == "# 7.2 Notice\nGive 30 days."
    with pytest.raises(DocumentNotFoundError):
        keeper.read_document("manual", where={"tenant": "b"})


def test_read_document_mask_hides_credential_from_quote_search(reader):
    result = reader.read_document("manual", quote="The admin password: [masked]", mask=True)
    assert SECRET not in result.text and "[masked]" in result.text and result.start is None
    assert reader.read_document("manual", quote=f"password: {SECRET[:3]}", mask=True).reason
    assert not reader.read_document("manual", quote=f"password: {SECRET[:3]}").reason


def test_read_document_excluded_document_equals_missing_one(keeper, tmp_path):
    def get_message(**arguments):
        with pytest.raises(DocumentNotFoundError) as error:
            keeper.read_document("a.md", **arguments)
        return str(error.value)

    expected = get_message()
    (tmp_path / "other").mkdir()
    (path := tmp_path / "a.md").write_text("File text.")
    keeper.add([path, Document("a.md", "Other text.", metadata={"tenant": "b"})], embed="later")
    assert get_message(where={"tenant": "a"}) == get_message(paths=tmp_path / "other") == expected
    assert keeper.read_document("a.md", paths=tmp_path).text == "File text."


def test_read_document_edited_or_deleted_file_returns_no_stale_text(keeper, tmp_path):
    (path := tmp_path / "a.md").write_text("Old text.")
    keeper.add(path, embed="later")
    path.write_text("The new text.")
    assert keeper.read_document(str(path)).text == "The new text."
    path.unlink()
    result = keeper.read_document(str(path))
    assert not result.text and "missing" in result.reason


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"budget": 5}, "at least 32, not 5"),
        ({"start": 9, "end": 2}, "at least 9, not 2"),
        ({"end": 2}, "start is missing"),
        ({"cursor": "from:999:0:0"}, "'from:999:0:0' is invalid"),
        ({"heading": "Linux", "quote": "kernel"}, "cannot be combined"),
        ({"heading": 3}, "heading must be a string"),
    ],
)
def test_read_document_invalid_argument_raises_input_error(reader, arguments, message):
    with pytest.raises(InputError, match=message):
        reader.read_document("manual", **arguments)


def test_read_command_prints_section_outline_or_json(reader, capsys):
    command = ["read", "manual", "--index", reader.location]
    assert main([*command, "--heading", "Notice"]) == 0
    assert capsys.readouterr().out == "# 7.2 Notice\nGive 30 days.\n"
    assert main([*command, "--heading", "Pricing"]) == 1
    assert "Linux > Prices (line 5)" in capsys.readouterr().out
    assert main([*command, "--quote", "P150", "--budget", "60", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lead"] == "| Part | Price |"
