"""Tests for the in-memory and Redis caches."""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from gatekeeper.errors import InputError
from gatekeeper.inference import redis_cache
from gatekeeper.inference.cache import MemoryCache, cache_for, cache_key
from gatekeeper.settings import Settings


@pytest.fixture(params=["memory", pytest.param("valkey", marks=pytest.mark.real_server)])
def cache(request):
    if request.param == "memory":
        return MemoryCache(ttl_seconds=60, max_bytes=2**20)
    return cache_for(Settings(cache_url=request.getfixturevalue("valkey").url, cache_timeout=5))


def test_get_returns_stored_bytes(cache):
    values = {"empty": b"", "ключ": bytes(range(256))}
    for key, value in values.items():
        cache.put(key, value)
    assert {key: cache.get(key) for key in [*values, "other"]} == values | {"other": None}


def test_forget_matches_prefix_literally(cache):
    keys = [*(f"a[1]*:{index}" for index in range(1100)), "a1:0", "b"]
    for key in keys:
        cache.put(key, b"x")
    cache.forget("a[1]*:")
    assert [key for key in keys if cache.get(key)] == ["a1:0", "b"]


def test_cache_supports_concurrent_threads(cache):
    def write_and_read(number):
        cache.put(f"n:{number}", b"%d" % number)
        cache.forget("other:")
        return int(cache.get(f"n:{number}"))

    with ThreadPoolExecutor(8) as executor:
        assert list(executor.map(write_and_read, range(100))) == list(range(100))


def test_cache_key_distinguishes_parts_and_types():
    part_tuples = [("ab", "c"), ("a", "bc"), ("abc",), (1,), ("1",), (b"1",), (None,), ("\ud83d",)]
    assert len({cache_key(*parts) for parts in part_tuples}) == len(part_tuples)
    assert cache_key("a", 2) == cache_key("a", 2)


def test_memory_cache_enforces_size_limit_and_ttl():
    cache = MemoryCache(ttl_seconds=60, max_bytes=25_000)
    for key in "abc":
        cache.put(key, bytes(10_000))
    assert [key for key in "abc" if cache.get(key)] == ["b", "c"]
    cache.put("b", bytes(30_000))
    assert [key for key in "abc" if cache.get(key)] == ["c"]

    expiring_cache = MemoryCache(ttl_seconds=0.01, max_bytes=25_000)
    expiring_cache.put("a", b"x")
    time.sleep(0.02)
    assert expiring_cache.get("a") is None


def test_cache_for_shares_instance_and_zero_ttl_disables_it():
    cache_for(Settings()).put("shared", b"x")
    assert cache_for(Settings(keep=3)).get("shared") == b"x"
    disabled_cache = cache_for(Settings(cache_seconds=0))
    disabled_cache.put("shared", b"")
    assert disabled_cache.get("shared") is None


def test_redis_cache_sets_ttl_and_preserves_foreign_keys(valkey):
    cache = cache_for(Settings(cache_url=valkey.url.replace("redis:", "valkey:"), cache_timeout=5))
    with redis.Redis.from_url(valkey.url) as client:
        client.set("foreign", b"x")
        cache.put("key", b"x")
        assert 3590 < client.ttl("gatekeeper:key") <= 3600
        cache.forget("")
        assert client.keys() == [b"foreign"]


def test_redis_cache_with_hung_server_times_out_once_and_defers_deletion(
    valkey, monkeypatch, caplog
):
    cache = cache_for(Settings(cache_url=valkey.url))
    cache.put("stale:1", b"x")
    cache.put("fresh:1", b"y")
    valkey.process.send_signal(signal.SIGSTOP)
    start_time = time.monotonic()
    assert [cache.get("fresh:1") for _ in range(50)] == [None] * 50
    cache.forget("stale:")
    assert time.monotonic() - start_time < 1.5
    assert len(caplog.records) == 1

    valkey.process.send_signal(signal.SIGCONT)
    monkeypatch.setattr(redis_cache, "monotonic", lambda: time.monotonic() + 100)
    assert (cache.get("stale:1"), cache.get("fresh:1")) == (None, b"y")


def test_redis_cache_with_wrong_password_warns_without_echoing_it(valkey, caplog):
    settings = Settings(cache_url=valkey.url.replace(valkey.password, "wr0ng"), cache_timeout=5)
    assert cache_for(settings).get("key") is None
    assert "AuthenticationError" in caplog.text
    assert "wr0ng" not in caplog.text + repr(settings)


@pytest.mark.parametrize(
    "url",
    ["http://:s3cret@{}", "redis://:s3cret/x@{}", "s3cret@{}", "redis://:s3cret@{}?colour=red"],
)
def test_cache_for_rejects_invalid_url_without_echoing_password(url, closed_url):
    with pytest.raises(InputError, match="--cache-url") as raised:
        cache_for(Settings(cache_url=url.format(closed_url.split("/")[2])))
    assert "s3cret" not in str(raised.value)


def test_cli_with_misspelled_flag_does_not_echo_password(run_cli, closed_url):
    process = run_cli("compress", "-", "--cache-ulr", f"redis://:s3cret@{closed_url.split('/')[2]}")
    assert "--cache-ulr" in process.stderr
    assert "s3cret" not in process.stderr


def test_cache_for_without_redis_extra_suggests_install_command(monkeypatch, closed_url):
    monkeypatch.setitem(sys.modules, "redis", None)
    monkeypatch.delitem(sys.modules, redis_cache.__name__)
    with pytest.raises(InputError, match=r"pip install .*\[redis\]"):
        cache_for(Settings(cache_url=f"redis://{closed_url.split('/')[2]}"))
