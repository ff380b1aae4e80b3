from dataclasses import replace

import faiss
import orjson
import pytest

from gatekeeper import Document, Gatekeeper, Settings, gate, rerank
from gatekeeper.cli import main
from gatekeeper.errors import InputError, ModelError
from gatekeeper.evaluation.variants import get_method_overrides
from gatekeeper.generation.answer import AnswerGenerator
from gatekeeper.retrieval import dense_search
from gatekeeper.settings import PRESETS

from support.servers import build_error_response, build_stream_response

QUESTION = "Which firmware fixes BGP flaps?"
FIX = "Firmware 4.2 fixes BGP flaps."
CAUSE = "BGP flaps follow a short hold timer."
BEST_TEXT = f"Firmware 4.1 added SNMP traps. {FIX} Reboot afterwards."
PASSAGES = [
    Document("causes", f"{CAUSE} The default is 90 seconds."),
    Document("firmware", BEST_TEXT),
    Document("lunch", "The canteen opens at noon."),
]


def build_rating(score, *facts):
    return build_stream_response(orjson.dumps({"score": score, "facts": facts}).decode())


def build_script(best=None, second=None):
    def script(request):
        if FIX in request.prompt:
            return best or build_rating(0.9, "BGP flaps are fixed by firmware 4.2.")
        if CAUSE in request.prompt:
            return second or build_rating(0.6, CAUSE)
        return build_rating(0.59)

    return script


@pytest.fixture
def settings(scripted_server):
    scripted_server.script = build_script()
    return Settings.load(preset="reference", scorer_url=scripted_server.url)


def get_fates(context):
    return {candidate.source: candidate.fate for candidate in context.candidates}


def test_preset_from_any_source_yields_to_explicit_settings(tmp_path, monkeypatch):
    expected = replace(Settings(), preset="reference", **PRESETS["reference"])
    config = tmp_path / "config.toml"
    config.write_text('preset = "reference"')
    assert Settings.load(config) == Settings(preset="reference") == expected
    assert Settings.load(config, preset="default") == Settings()
    monkeypatch.setenv("GATEKEEPER_PRESET", "reference")
    assert Settings.load() == expected
    config.write_text("links = 8")
    assert Settings.load(config, keep=3) == replace(expected, links=8, keep=3)


def test_gate_puts_facts_in_head_and_whole_best_chunk_in_tail(settings, scripted_server):
    context = gate(QUESTION, PASSAGES, settings=settings)
    head, tail = context.text.split("Best passage:")
    assert FIX in head and CAUSE in head
    assert "SNMP" not in head and "90 seconds" not in head
    assert tail.endswith(BEST_TEXT)
    assert [(item.score, item.facts) for item in context.passages] == [(0.9, [FIX]), (0.6, [CAUSE])]
    assert get_fates(context)["lunch"] == "under 0.6"
    assert not context.warnings
    bodies = [request.body for request in scripted_server.received if request.body]
    assert len(bodies) == len(PASSAGES)
    schema = bodies[0]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["facts"]["maxItems"] == 3 and bodies[0]["max_tokens"] < 300


def test_answer_citation_quotes_verbatim_sentence(settings, scripted_server):
    context = gate(QUESTION, PASSAGES, settings=settings)
    scripted_server.script = lambda request: build_stream_response("4.2 fixes the flaps [1].")
    generator = AnswerGenerator(replace(settings, base_url=scripted_server.url))
    [citation] = generator.generate_answer(context).citations
    assert (citation.source, citation.quote) == ("firmware", FIX)


def test_gate_keeps_top_ten_chunks(settings, scripted_server):
    scripted_server.script = lambda request: build_rating(0.8, FIX)
    context = gate(QUESTION, [FIX] * 12, settings=settings)
    assert list(get_fates(context).values()) == ["kept"] * 10 + ["not in the top 10"] * 2


def test_gate_drops_and_counts_unsupported_facts(settings, scripted_server):
    scripted_server.script = build_script(
        build_rating(0.9, "Firmware 4.3 fixes BGP flaps."),
        build_rating(0.7, "The default is 30 seconds.", "The default is not 90 seconds."),
    )
    context = gate(QUESTION, PASSAGES, settings=settings)
    assert context.text.startswith("Best passage:") and context.text.endswith(BEST_TEXT)
    assert get_fates(context)["causes"] == "no facts"
    values = context.to_dict()
    assert (values["written_fact_count"], values["unsupported_fact_count"]) == (3, 3)
    assert [item["unsupported_fact_count"] for item in values["candidates"]] == [1, 2, 0]
    assert "Dropped 3 of 3 facts" in context.warnings[0]
    assert rerank(QUESTION, PASSAGES, settings=settings)[0].facts == []


@pytest.mark.parametrize("budget", [1, 25, 35, 50, 65])
def test_gate_with_budget_stays_within_it(settings, budget):
    context = gate(QUESTION, PASSAGES, budget=budget, settings=settings)
    assert context.tokens <= budget
    assert (FIX in context.text) == (budget > 1)
    assert context.tail_shrunk == (budget > 1 and BEST_TEXT not in context.text)


@pytest.mark.parametrize("name", PRESETS["reference"])
def test_gate_with_one_setting_overridden_still_finds_evidence(settings, scripted_server, name):
    if name == "scorer_method":
        settings = replace(settings, scorer_url=None)
    value = False if name == "tail" else getattr(Settings, name)
    assert FIX in gate(QUESTION, PASSAGES, settings=replace(settings, **{name: value})).text


def test_gate_truncated_reply_keeps_score_and_complete_facts(settings, scripted_server):
    reply = f'{{"score": 0.9, "facts": ["{FIX}", "Reboot aft'
    scripted_server.script = build_script(build_stream_response(reply, finish="length"))
    context = gate(QUESTION, PASSAGES, settings=settings)
    assert (context.passages[0].facts, context.warnings) == ([FIX], [])


@pytest.mark.parametrize(
    "reply", ["yes", "[]", '{"score": 7, "facts": []}', '{"score": true, "facts": []}']
)
def test_gate_unusable_reply_is_reported_without_fallback(settings, scripted_server, reply):
    scripted_server.script = build_script(build_stream_response(reply))
    context = gate(QUESTION, PASSAGES, settings=settings)
    assert {candidate.judge for candidate in context.candidates} == {"scripted"}
    assert "violated the schema" in context.candidates[-1].note
    assert context.warnings[0].startswith("1 of 3 chunks were given the score 0")
    with pytest.raises(ModelError, match="violated the schema"):
        gate(QUESTION, PASSAGES[1:2], settings=settings)


def test_gate_one_failed_request_raises(settings, scripted_server):
    scripted_server.script = build_script(second=build_error_response(400, "The engine stopped."))
    with pytest.raises(ModelError, match="The engine stopped"):
        gate(QUESTION, PASSAGES, settings=settings)


def test_context_without_scorer_url_raises_but_indexing_works(tmp_path):
    keeper = Gatekeeper(tmp_path / "index", settings=Settings.load(preset="reference"))
    assert keeper.add(PASSAGES, embed="later").added
    with pytest.raises(InputError, match="--scorer-url"):
        keeper.context(QUESTION)


def test_context_searches_complete_vectors_with_faiss_alone(settings, tmp_path, monkeypatch):
    searched_counts, search = [], faiss.IndexFlatIP.search

    def record_search(index, *arguments):
        searched_counts.append(index.ntotal)
        return search(index, *arguments)

    monkeypatch.setattr(faiss.IndexFlatIP, "search", record_search)
    monkeypatch.setattr(dense_search, "MAX_FULLY_EMBEDDED_CHUNKS", 0)
    keeper = Gatekeeper(tmp_path / "index", settings=replace(settings, candidates=2))
    keeper.add(PASSAGES, embed="later")
    monkeypatch.setattr(keeper._store.keyword_index, "search_bm25", None)
    for question in ("Which frimware fixes BGP flaps?", "How many releases fix BGP flaps?"):
        context = keeper.context(question)
        assert context.query == question
        assert get_fates(context) == {"firmware": "kept", "causes": "kept"}
        assert list(context.seconds) == ["search", "score", "assemble", "other"]
    assert searched_counts == [3, 3] and keeper.count_missing_vectors() == 0


def test_get_method_overrides_reference_keeps_changed_settings():
    settings = Settings(candidates=4)
    actual = replace(settings, **get_method_overrides("reference", settings))
    assert actual == Settings(preset="reference", candidates=4)


def test_eval_reference_reports_unsupported_facts_and_resumes(scripted_server, tmp_path, capsys):
    scripted_server.script = lambda request: build_rating(0.8, "The moon has 77 oceans.")
    arguments = ["eval", "needle", "--fit", "2000", "--questions", "2", "--candidates", "3"]
    arguments += ["--methods", "reference", "--budgets", "default", "--out", str(tmp_path)]
    assert main(arguments) != 0
    assert "--scorer-url" in capsys.readouterr().err
    for _ in range(2):
        assert main([*arguments, "--scorer-url", scripted_server.url]) == 0
        assert sum(bool(request.body) for request in scripted_server.received) == 6
    assert "Unsupported (facts)" in capsys.readouterr().out
    records = orjson.loads((tmp_path / "records.json").read_bytes())["records"]
    assert [record["unsupported_fact_count"] for record in records] == [3, 3]


def test_real_model_writes_score_and_facts(ollama_url):
    # A 360M model's scores are arbitrary, so every chunk may pass.
    settings = Settings(preset="reference", scorer_url=ollama_url, scorer_timeout=300, threshold=0)
    context = gate(QUESTION, PASSAGES[1:2], settings=settings)
    [candidate] = context.candidates
    assert candidate.judge.startswith("smollm2-360m") and not candidate.note
    assert 1 <= context.written_fact_count <= 3
    assert context.text.endswith(BEST_TEXT)
    assert all(fact in BEST_TEXT for fact in context.passages[0].facts)
