"""Tests of `astream`, async `on_text` callbacks and incremental citations."""

import asyncio
import threading

import pytest

from gatekeeper import CitationEvent, Gatekeeper, Settings, gate
from gatekeeper.errors import InputError, ModelError
from gatekeeper.generation.citation_tracking import CitationTracker
from gatekeeper.generation.citations import find_citations

from support.servers import ScriptedResponse, build_stream_response

QUESTION = "Which firmware fixes BGP flaps?"
TIMEOUT_SECONDS = 20


@pytest.fixture
def model_keeper(example_index, scripted_server):
    settings = Settings(base_url=scripted_server.url, model="scripted")
    return Gatekeeper(example_index, settings=settings)


@pytest.fixture
def connection_closed(scripted_server):
    """Make the server stall after a citation marker; return an event for the disconnect."""
    event = threading.Event()

    def generate_parts(request):
        yield from build_stream_response("Firmware 7.2 [", "1]", finish=None).parts
        request.connection.settimeout(TIMEOUT_SECONDS)
        if request.connection.recv(1) == b"":
            event.set()

    scripted_server.script = lambda request: ScriptedResponse(generate_parts(request))
    return event


async def collect_events(keeper, question=QUESTION, **arguments):
    return [event async for event in keeper.astream(question, **arguments)]


def test_astream_yields_events_in_order(model_keeper, scripted_server):
    deltas = ["Firmware 7.2 fixes BGP flaps [", "1]", ". Reboot afterwards [42].", " Done."]
    scripted_server.script = lambda request: build_stream_response(*deltas)
    first, *middle, last = asyncio.run(collect_events(model_keeper, seed=3))
    assert (first.type, last.type, first.context) == ("context", "answer", last.answer.context)
    assert " ".join(event.type for event in middle) == "text text citation text citation text"
    assert [event.text for event in middle if event.type == "text"] == deltas
    assert [event.citation for event in middle if event.type == "citation"] == last.answer.citations
    assert scripted_server.received[-1].body["seed"] == 3


@pytest.mark.parametrize("source", [None, "no-such-*"])
def test_astream_without_model_matches_ask(example_keeper, source):
    _, text_event, *citation_events, last = asyncio.run(
        collect_events(example_keeper, source=source)
    )
    expected = example_keeper.ask(QUESTION, source=source)
    assert text_event.text == last.answer.text == expected.text
    assert [event.citation for event in citation_events] == expected.citations


@pytest.mark.parametrize("exit_kind", ["break", "cancel"])
def test_astream_early_exit_closes_request(model_keeper, connection_closed, exit_kind):
    async def read_until_citation():
        async for event in model_keeper.astream(QUESTION):
            if isinstance(event, CitationEvent):
                if exit_kind == "break":
                    break
                asyncio.current_task().cancel()

    async def wait_for_close():
        await asyncio.wait([asyncio.create_task(read_until_citation())])
        return await asyncio.to_thread(connection_closed.wait, TIMEOUT_SECONDS)

    model_keeper.context(QUESTION)  # The local models keep threads of their own.
    threads = set(threading.enumerate())
    assert asyncio.run(wait_for_close())
    new_names = [thread.name for thread in set(threading.enumerate()) - threads]
    assert all("process_request" in name for name in new_names)  # The scripted server's.


def test_astream_raises_errors_in_consumer(model_keeper, scripted_server):
    scripted_server.script = lambda request: build_stream_response("Firmware", finish=None)
    event_types = []

    async def record_event_types():
        async for event in model_keeper.astream(QUESTION):
            event_types.append(event.type)

    with pytest.raises(ModelError, match="closed the stream"):
        asyncio.run(record_event_types())
    assert event_types == ["context", "text"]
    with pytest.raises(InputError, match="empty"):
        asyncio.run(collect_events(model_keeper, " "))


@pytest.mark.parametrize("keeper_name", ["model_keeper", "example_keeper"])
@pytest.mark.parametrize("callback_kind", ["async", "lambda", "sync"])
def test_aask_passes_deltas_in_order(request, scripted_server, keeper_name, callback_kind):
    scripted_server.script = lambda request: build_stream_response("One", " two", " three.")
    deltas = []

    async def append_delta(text):
        await asyncio.sleep(0 if deltas else 0.02)
        deltas.append(text)

    callbacks = {
        "async": append_delta,
        "lambda": lambda text: append_delta(text),
        "sync": deltas.append,
    }
    keeper = request.getfixturevalue(keeper_name)
    answer = asyncio.run(keeper.aask(QUESTION, on_text=callbacks[callback_kind]))
    assert "".join(deltas) == answer.text


def test_aask_propagates_callback_error_and_closes_request(model_keeper, connection_closed):
    async def raise_timeout(text):
        raise TimeoutError("from the callback")

    with pytest.raises(TimeoutError, match="from the callback"):
        asyncio.run(model_keeper.aask(QUESTION, on_text=raise_timeout))
    assert connection_closed.wait(TIMEOUT_SECONDS)


@pytest.mark.parametrize("on_text", [asyncio.sleep, lambda text: asyncio.sleep(0)])
def test_ask_with_async_callback_raises_error(model_keeper, on_text):
    with pytest.raises(InputError, match="aask"):
        model_keeper.ask(QUESTION, on_text=on_text)


@pytest.mark.parametrize("delta_length", [1, 3, 1000])
@pytest.mark.parametrize(
    "text",
    [
        "Firmware 7.2 fixes BGP flaps [1]. Firmware 7.2 fixes BGP flaps [1].",
        "It fixes flaps[1]",
        "Set items[1] = 2, or `f([1], 2)`. Nothing else [7].",
        "```\nx = [1]\n```\nIt is 7.2【1】 [1, 5][6-7].",
        "Call ``f([2], 3)`` or a[3] [1].",
        "A stray ` precedes it [1].",
    ],
)
def test_citation_tracker_matches_final_citations(text, delta_length):
    context = gate(QUESTION, ["Firmware 7.2 fixes BGP flaps."])
    tracker, citations = CitationTracker(context), []
    for start in range(0, len(text), delta_length):
        if tracker.add_text(text[start : start + delta_length]):
            citations += tracker.resolve_markers()
    assert citations + tracker.resolve_remaining_markers() == find_citations(text, context) != []
