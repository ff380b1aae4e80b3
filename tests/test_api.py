"""End-to-end tests of `Gatekeeper` and `gate` with the real local models."""

import asyncio
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gatekeeper import Document, Gatekeeper, Settings, agate, gate
from gatekeeper.errors import InputError, StoreError
from gatekeeper.storage.records import DocumentFilter

FIRMWARE_QUESTION = "Which firmware fixes BGP flaps?"
ENGLISH_DOCUMENT = Document("en", "The K-100 router has eight ports. Its case is grey.")
RUSSIAN_DOCUMENT = Document(
    "ru", "Склад находится в Казани. Гарантия на коммутатор действует пять лет."
)
CHINESE_DOCUMENT = Document("zh", "仓库位于成都。防火墙的默认管理端口是8443。")


@pytest.mark.parametrize(
    ("question", "file_name", "expected_fact"),
    [
        (FIRMWARE_QUESTION, "release-notes.md", "Firmware 7.2 fixes"),
        ("How much power does the K-400 draw?", "release-notes.md", "210 W"),
        ("What is the MTU of Gi0/1?", "edge-1.cfg", "mtu 9000"),
        ("When did fan 2 stop?", "edge-1.log", "13:41:09"),
        ("Which law governs the agreement?", "support-contract.txt", "Latvia"),
    ],
)
def test_ask_cites_location_of_verbatim_quote(example_keeper, question, file_name, expected_fact):
    answer = example_keeper.ask(question)
    assert answer.found and answer.extracted
    citation = next(citation for citation in answer.citations if expected_fact in citation.quote)
    assert Path(citation.source).name == file_name
    first_line = int(citation.location.split()[1].split("-")[0])
    assert (
        citation.quote.splitlines()[0]
        in Path(citation.source).read_text().split("\n")[first_line - 1]
    )


def test_ask_off_topic_question_returns_not_found_without_model_call(
    example_index, scripted_server
):
    keeper = Gatekeeper(example_index, settings=Settings(base_url=scripted_server.url))
    answer = keeper.ask("Who painted the Mona Lisa?")
    assert not answer.found
    assert "No passage reached" in answer.text
    assert scripted_server.received == []


@pytest.mark.parametrize(
    ("identifier", "distractor_template"), [("10.0.0.1", "10.0.0.1{}"), ("Gi0/1", "Gi0/1/{}")]
)
def test_context_ranks_exact_identifier_above_similar_identifiers(
    keeper, identifier, distractor_template
):
    identifiers = [*map(distractor_template.format, range(70)), identifier]
    keeper.add(
        Document(name, f"The link {name} leads to rack {number}.")
        for number, name in enumerate(identifiers)
    )
    question = f"Where does {identifier} lead?"
    retriever = keeper.create_retriever(DocumentFilter())
    assert retriever.search_hybrid(question, limit=50)[0].source == identifier
    assert keeper.context(question).passages[0].source == identifier


def test_gate_ranks_exact_identifier_above_better_worded_near_match():
    passages = ["Host beta has 10.0.0.10.", "10.0.0.1 is assigned to alpha."]
    assert gate("Which host has 10.0.0.1?", passages).passages[0].source == "passage 2"


def test_context_searches_across_languages_added_later(keeper):
    keeper.add(ENGLISH_DOCUMENT)
    assert "MiniLM-L6" in keeper.context("How many ports has the K-100?").candidates[0].judge
    keeper.add([RUSSIAN_DOCUMENT, CHINESE_DOCUMENT])
    for question, source, expected_fact in [
        ("Сколько лет действует гарантия?", "ru", "пять лет"),
        ("防火墙的管理端口是多少？", "zh", "8443"),
        ("Сколько портов у маршрутизатора?", "en", "eight"),
        ("How long is the warranty on the switch?", "ru", "пять лет"),
    ]:
        best = keeper.context(question).passages[0]
        assert best.source == source
        assert expected_fact in best.facts[0]


def test_context_with_different_embedder_raises_store_error(example_index):
    mismatched_keeper = Gatekeeper(
        example_index, settings=Settings(embedder="intfloat/e5-small-v2")
    )
    with pytest.raises(StoreError, match="was built with the embedder"):
        mismatched_keeper.context(FIRMWARE_QUESTION)


def test_context_filters_restrict_candidates_and_exact_id_overrides_glob(keeper):
    keeper.add(
        Document(name, f"Firmware {number}.0 fixes BGP flaps.", metadata={"tenant": name[-1]})
        for number, name in enumerate(["faq*", "faq-a", "faq-b"])
    )

    def get_sources(**filters):
        return {
            candidate.source
            for candidate in keeper.context(FIRMWARE_QUESTION, **filters).candidates
        }

    assert get_sources(source="faq*") == {"faq*"}
    assert get_sources(source="faq-?") == {"faq-a", "faq-b"}
    assert get_sources(where={"tenant": "b"}) == {"faq-b"}
    assert "'tenant': 'c'" in keeper.context(FIRMWARE_QUESTION, where={"tenant": "c"}).reason


def test_ask_on_empty_index_raises_store_error(keeper):
    with pytest.raises(StoreError, match="is empty"):
        keeper.ask(FIRMWARE_QUESTION)


@pytest.mark.parametrize("question", ["", " \n", "x" * 20_001, "\ud800", None])
def test_context_rejects_invalid_question(example_keeper, question):
    with pytest.raises(InputError, match="question"):
        example_keeper.context(question)


def test_gate_finds_fact_inside_long_passage():
    filler = "The hall was painted green in the spring of that year. " * 300
    context = gate(
        FIRMWARE_QUESTION, ["", "Herons nest.", f"{filler}Firmware 7.2 fixes BGP flaps. {filler}"]
    )
    assert context.passages[0].source == "passage 3"
    assert context.passages[0].facts[0] == "Firmware 7.2 fixes BGP flaps."
    assert gate(FIRMWARE_QUESTION, []).passages == []


def test_gatekeeper_supports_concurrent_reads_and_writes(keeper):
    keeper.add(Document("faq", "Firmware 7.2 fixes BGP flaps."))

    def add_and_query(number):
        keeper.add(Document(f"d{number}", f"Server srv{number} stands in rack {number}."))
        return keeper.context(f"In which rack is srv{number}?").passages[0].source

    with ThreadPoolExecutor(8) as executor:
        assert list(executor.map(add_and_query, range(16))) == [
            f"d{number}" for number in range(16)
        ]


def test_async_variants_do_not_block_event_loop(example_keeper):
    async def run_queries():
        pending = asyncio.gather(
            example_keeper.aask(FIRMWARE_QUESTION),
            agate(FIRMWARE_QUESTION, ["7.2 fixes BGP flaps."]),
        )
        loop_iterations = 0
        while not pending.done():
            await asyncio.sleep(0)
            loop_iterations += 1
        return loop_iterations, *pending.result()

    loop_iterations, answer, context = asyncio.run(run_queries())
    assert loop_iterations > 10
    assert answer.text == example_keeper.ask(FIRMWARE_QUESTION).text
    assert context.passages


def test_ask_with_exported_models_imports_no_heavy_packages(example_keeper, example_index):
    example_keeper.ask(FIRMWARE_QUESTION)
    program = (
        "import sys, gatekeeper; assert gatekeeper.Gatekeeper(sys.argv[1]).ask(sys.argv[2]).found;"
        "assert not {'torch', 'transformers', 'openai'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, example_index, FIRMWARE_QUESTION], check=True)


@pytest.mark.parametrize("name", ["custom_retriever.py", "index_and_ask.py"])
def test_example_script_prints_answer(name, capsys):
    runpy.run_path(str(Path(__file__).parent.parent / "examples" / name))
    assert "Firmware 7.2" in capsys.readouterr().out


def test_ask_extractive_answer_prints_table_header_only_with_row(example_keeper):
    lines = example_keeper.ask("How many ports does the K-200 have?").text.splitlines()
    [header_index] = [index for index, line in enumerate(lines) if "| Model |" in line]
    assert any(line.startswith("| K-200") for line in lines[header_index + 1 :])
