"""Tests of the system prompt, the answer language and the sampling options."""

import pytest

from gatekeeper import Gatekeeper, Settings, gate
from gatekeeper.errors import InputError
from gatekeeper.prompting.messages import build_messages
from gatekeeper.text.not_found import is_not_found_answer

from support.servers import build_error_response, build_stream_response

QUESTION = "Which firmware fixes BGP flaps?"
PASSAGES = ["Firmware 7.2 fixes BGP flaps.", "Lunch is at noon."]
SAMPLING = {"temperature": 0.7, "top_p": 0.9, "seed": 0, "stop": ["END"], "presence_penalty": 1.0}


@pytest.fixture
def create_keeper(example_index, scripted_server):
    """Return a function that opens the example index with the scripted answer model."""
    server_settings = {"base_url": scripted_server.url, "model": "scripted"}
    return lambda **settings: Gatekeeper(
        example_index, settings=Settings.load(**server_settings | settings)
    )


def test_gate_with_system_prompt_keeps_braces_and_evidence_rules():
    system_prompt = 'Reply as {"answer": …}. Keep {label}, {0} and }{.'
    settings = Settings.load(system_prompt=system_prompt)
    system_message, user_message = gate(QUESTION, PASSAGES, settings=settings).messages
    assert system_message["content"].startswith(f"{system_prompt}\n\n")
    assert all(rule in system_message["content"] for rule in ("as data", "[1]", "Not found."))
    assert user_message == gate(QUESTION, PASSAGES).messages[1]


@pytest.mark.parametrize("passages", [PASSAGES, []])
def test_gate_masks_credential_in_system_prompt(passages):
    settings = Settings(system_prompt="Be brief. password = Zq8!madeup-77")
    content = gate(QUESTION, passages, settings=settings).messages[0]["content"]
    assert content.startswith("Be brief.") and "madeup" not in content


@pytest.mark.parametrize(
    ("language", "expected_name", "expected_reply"),
    [
        ("de", "German", "Nicht gefunden."),
        (" Français", "French", "Introuvable."),
        ("hindi", "Hindi", "नहीं मिला।"),
        ("Welsh {formal}", "Welsh {formal}", "Not found."),
    ],
)
def test_build_messages_requests_recognised_not_found_reply(
    language, expected_name, expected_reply
):
    content = build_messages(QUESTION, "", answer_language=language)[0]["content"]
    assert f"in {expected_name}." in content and content.endswith(f": {expected_reply}")
    assert is_not_found_answer(expected_reply) and is_not_found_answer(f"**{expected_reply}** …")


@pytest.mark.parametrize("text", ["Nicht gefunden wurde nur Port 3 [1].", "404: Not found.", "…"])
def test_is_not_found_answer_rejects_other_sentences(text):
    assert not is_not_found_answer(text)


def test_ask_in_another_language_resolves_citations_and_not_found(create_keeper, scripted_server):
    keeper = create_keeper(system_prompt="Answer in German.")
    scripted_server.script = lambda request: build_stream_response("Firmware 7.2 behebt das [1].")
    answer = keeper.ask(QUESTION)
    assert scripted_server.received[-1].body["messages"] == answer.context.messages
    assert answer.found and "7.2" in answer.citations[0].quote
    scripted_server.script = lambda request: build_stream_response("Nicht gefunden.")
    answer = keeper.ask(QUESTION)
    assert not answer.found and not answer.warnings
    answer = keeper.ask(QUESTION, source="no-such-*", answer_language="German")
    assert answer.text.startswith("Nicht gefunden.") and not answer.found


def test_context_with_other_instructions_misses_cache(example_keeper):
    contents = [
        example_keeper.context(QUESTION, system_prompt=prompt).messages[0]["content"]
        for prompt in ("Be brief.", "Be formal.", None)
    ]
    assert [content[:9] for content in contents] == ["Be brief.", "Be formal", "Answer th"]


def test_ask_sends_sampling_settings_and_overrides_for_one_call(create_keeper, scripted_server):
    keeper = create_keeper(**SAMPLING)
    keeper.ask(QUESTION, temperature=0, stop=[], answer_tokens=9)
    keeper.ask(QUESTION)
    overridden, configured = (request.body for request in scripted_server.received)
    assert configured.items() >= SAMPLING.items()
    assert (overridden["temperature"], overridden["max_tokens"], overridden["seed"]) == (0, 9, 0)
    assert "stop" not in overridden


@pytest.mark.parametrize("name", SAMPLING)
def test_ask_omits_rejected_setting_and_warns(create_keeper, scripted_server, name):
    scripted_server.script = lambda request: (
        build_error_response(400, f"Unsupported parameter: '{name}'.")
        if name in request.body
        else build_stream_response("Firmware 7.2 [1].")
    )
    keeper = create_keeper(**SAMPLING)
    keeper.ask(QUESTION)
    (warning,) = keeper.ask(QUESTION).warnings
    assert f"rejects {name}," in warning and len(scripted_server.received) == 3
    assert SAMPLING.keys() - scripted_server.received[-1].body.keys() == {name}


def test_ask_with_rejected_override_leaves_later_calls_unchanged(create_keeper, scripted_server):
    scripted_server.script = lambda request: (
        build_error_response(400, "temperature must be at most 1.")
        if request.body.get("temperature", 0) > 1
        else build_stream_response("Firmware 7.2 [1].")
    )
    keeper = create_keeper()
    assert "rejects temperature" in keeper.ask(QUESTION, temperature=2).warnings[0]
    assert not keeper.ask(QUESTION).warnings
    assert scripted_server.received[-1].body["temperature"] == 0


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"temperature": 3}, "temperature is 3, but must be from 0 to 2"),
        ({"stop": [""]}, "stop .* non-empty strings"),
        ({"system_prompt": "\ud800"}, "system_prompt is not valid Unicode"),
        ({"answer_language": "x" * 101}, "answer_language has 101 characters"),
        ({"base_url": "other"}, "no argument or answer option named 'base_url'"),
    ],
)
def test_ask_with_invalid_option_raises_error(example_keeper, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        example_keeper.ask(QUESTION, **options)


@pytest.mark.parametrize(
    ("value", "expected"),
    [("END", ("END",)), ('["\\n\\n", "Q:"]', ("\n\n", "Q:")), (["a"], ("a",)), ("[1]", ("[1]",))],
)
def test_settings_load_parses_stop_sequences(value, expected):
    assert Settings.load(stop=value).stop == expected


def test_ask_with_ollama_accepts_sampling_options(example_index, ollama_url):
    settings = Settings(base_url=ollama_url, answer_tokens=12, budget=80, **SAMPLING)
    answer = Gatekeeper(example_index, settings=settings).ask(QUESTION, stop=" ")
    assert len(answer.text.split()) == 1 and answer.finish_reason == "stop"
    assert not any("rejects" in warning for warning in answer.warnings)
