"""Cache hits, cache keys and invalidation of contexts."""

from dataclasses import replace

import pytest
import redis

from gatekeeper import Document, Gatekeeper, Settings

from support.servers import build_stream_response

WIFI_QUESTION = "What is the guest wifi called?"


def is_cached(context):
    return set(context.seconds) == {"cache"}


@pytest.fixture
def faq_keeper(keeper):
    keeper.add(Document("faq", "The guest wifi is called Heron.", metadata={"tenant": "a"}))
    return keeper


def test_context_cache_returns_equal_independent_copy(faq_keeper):
    first = faq_keeper.context(WIFI_QUESTION)
    faq_keeper.context(WIFI_QUESTION).messages.clear()
    repeated = faq_keeper.context(WIFI_QUESTION)
    assert is_cached(repeated) and not is_cached(first)
    assert replace(repeated, seconds=first.seconds) == first


def test_context_cache_key_includes_filter_budget_history_and_settings(faq_keeper):
    faq_keeper.context(WIFI_QUESTION, where={"tenant": "a"})
    assert not faq_keeper.context(WIFI_QUESTION, where={"tenant": "b"}).passages
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    for options in ({}, {"budget": 50}, {"source": "faq"}, {"history": history}):
        assert not is_cached(faq_keeper.context(WIFI_QUESTION, **options))
    for settings in (Settings(keep=1), Settings(cache_seconds=0), Settings(cache_seconds=0)):
        assert not is_cached(
            Gatekeeper(faq_keeper.location, settings=settings).context(WIFI_QUESTION)
        )


def test_context_cache_misses_after_index_or_file_change(faq_keeper, tmp_path, run_cli):
    faq_keeper.context(WIFI_QUESTION)
    (file := tmp_path / "lobby.txt").write_text("The guest wifi in the lobby is called Otter.")
    run_cli("index", file, "--index", faq_keeper.location)
    assert "Otter" in faq_keeper.context(WIFI_QUESTION).text
    file.write_text("The guest wifi in the lobby is called Stoat.")
    assert "Stoat" in faq_keeper.context(WIFI_QUESTION).text
    faq_keeper.context(WIFI_QUESTION)
    file.unlink()
    assert "Stoat" not in faq_keeper.context(WIFI_QUESTION).text


def test_context_cache_skips_context_with_scorer_fallback(faq_keeper, scripted_server):
    scripted_server.script = lambda request: build_stream_response(
        "" if "Otter" in request.prompt else "Yes"
    )
    keeper = Gatekeeper(faq_keeper.location, settings=Settings(scorer_url=scripted_server.url))
    keeper.add(Document("lobby", "The wifi in the lobby is called Otter."))
    assert [is_cached(keeper.context(WIFI_QUESTION)) for _ in range(2)] == [False, False]


def test_context_cache_is_shared_across_processes_and_cleared_by_remove(
    faq_keeper, valkey, run_cli
):
    keeper = Gatekeeper(faq_keeper.location, settings=Settings(cache_url=valkey.url))
    run_cli("ask", WIFI_QUESTION, "--index", faq_keeper.location, GATEKEEPER_CACHE_URL=valkey.url)
    assert is_cached(keeper.context(WIFI_QUESTION))
    keeper.remove("faq")
    with redis.Redis.from_url(valkey.url) as redis_client:
        assert redis_client.keys() == []
