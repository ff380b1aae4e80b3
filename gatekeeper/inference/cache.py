"""A key-value cache with expiry, in memory or on a server. A lost entry is only recomputed."""

from contextlib import suppress
from functools import cache
from hashlib import sha256
from threading import Lock
from typing import Protocol

from cachetools import TTLCache

from gatekeeper.errors import require_extra
from gatekeeper.settings import Settings

# Approximates the key and the bookkeeping, so that empty values count toward the size limit too.
_ENTRY_OVERHEAD_BYTES = 400
_creation_lock = Lock()


class Cache(Protocol):
    """A thread-safe mapping from strings to bytes whose entries expire."""

    def get(self, key: str) -> bytes | None:
        """Return the value of `key`, or None if it is missing or expired."""

    def put(self, key: str, value: bytes) -> None:
        """Store `value` under `key`, replacing any previous value."""

    def forget(self, prefix: str) -> None:
        """Delete every entry whose key starts with `prefix`."""


class MemoryCache:
    """An in-process `Cache` that evicts the least recently used entries.

    Args:
        ttl_seconds: The lifetime of an entry.
        max_bytes: The limit on the total size of the entries.
    """

    def __init__(self, *, ttl_seconds: float, max_bytes: int) -> None:
        self._entries: TTLCache[str, bytes] = TTLCache(
            max_bytes, ttl_seconds, getsizeof=_compute_entry_size
        )
        self._lock = Lock()

    def get(self, key: str) -> bytes | None:
        """Return the value of `key`, or None if it is missing or expired."""
        with self._lock:
            # `TTLCache.get` does two lookups, and raises if the entry expires between them.
            try:
                return self._entries[key]
            except KeyError:
                return None

    def put(self, key: str, value: bytes) -> None:
        """Store `value` under `key`. If `value` exceeds the size limit, delete `key` instead."""
        with self._lock:
            if _compute_entry_size(value) <= self._entries.maxsize:
                self._entries[key] = value
            else:
                self._delete_entry(key)

    def forget(self, prefix: str) -> None:
        """Delete every entry whose key starts with `prefix`."""
        with self._lock:
            for key in [key for key in self._entries if key.startswith(prefix)]:
                self._delete_entry(key)

    def _delete_entry(self, key: str) -> None:
        with suppress(KeyError):
            del self._entries[key]


def cache_for(settings: Settings) -> Cache:
    """Return the cache that `settings` configures. Equal cache settings share one instance.

    Raises:
        InputError: `settings.cache_url` is invalid, or the `redis` extra is not installed.
    """
    with _creation_lock:
        return _create_cache(
            settings.cache_url,
            settings.cache_seconds,
            settings.cache_megabytes,
            settings.cache_timeout,
        )


def cache_key(*parts: object) -> str:
    """Return a hexadecimal SHA-256 digest of `parts`.

    Each part needs a complete, stable `repr`, as strings, numbers, bytes and containers of them
    have. Prepend a prefix to the digest to delete related entries together with `Cache.forget`.
    """
    return sha256(repr(parts).encode()).hexdigest()


@cache
def _create_cache(url: str | None, ttl_seconds: int, megabytes: int, timeout: float) -> Cache:
    if not ttl_seconds:
        return MemoryCache(ttl_seconds=0, max_bytes=0)
    if not url:
        return MemoryCache(ttl_seconds=ttl_seconds, max_bytes=megabytes * 2**20)
    with require_extra("redis", "cache_url"):
        from gatekeeper.inference.redis_cache import RedisCache
    return RedisCache(url, ttl_seconds=ttl_seconds, timeout=timeout)


def _compute_entry_size(value: bytes) -> int:
    return len(value) + _ENTRY_OVERHEAD_BYTES
