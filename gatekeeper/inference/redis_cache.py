"""The cache on a Redis or Valkey server."""

import logging
import re
from collections.abc import Callable
from itertools import islice
from threading import Lock
from time import monotonic
from typing import TypeVar
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from gatekeeper.errors import InputError

T = TypeVar("T")

logger = logging.getLogger(__name__)

_NAMESPACE = "gatekeeper:"
_INITIAL_BACKOFF_SECONDS = 2.0
_MAX_BACKOFF_SECONDS = 60.0
_SCAN_BATCH_SIZE = 1000


class RedisCache:
    """A `Cache` that treats server errors as misses and then backs off exponentially.

    Args:
        url: A Redis or Valkey URL.
        ttl_seconds: The lifetime of an entry.
        timeout: The connect and read timeout in seconds.

    Raises:
        InputError: `url` is invalid.
    """

    def __init__(self, url: str, *, ttl_seconds: int, timeout: float) -> None:
        self._client, self._address = _create_client(url.strip(), timeout)
        self._ttl_seconds = ttl_seconds
        self._lock = Lock()
        self._backoff_seconds = 0.0
        self._next_attempt_time = 0.0
        self._prefixes_to_delete: list[str] = []

    def get(self, key: str) -> bytes | None:
        """Return the value of `key`, or None if it is missing or the server is unavailable."""
        value = self._run_command(lambda: self._client.get(_NAMESPACE + key))
        return value if isinstance(value, bytes) else None

    def put(self, key: str, value: bytes) -> None:
        """Store `value` under `key`, unless the server is unavailable."""
        self._run_command(lambda: self._client.set(_NAMESPACE + key, value, ex=self._ttl_seconds))

    def forget(self, prefix: str) -> None:
        """Delete every entry whose key starts with `prefix`.

        If the server is unavailable, the deletion is deferred until just before the next command.
        """
        with self._lock:
            if prefix not in self._prefixes_to_delete:
                self._prefixes_to_delete.append(prefix)
        self._run_command(lambda: None)

    def _run_command(self, command: Callable[[], T]) -> T | None:
        """Apply pending deletions and run `command`. Return None on error or during a backoff."""
        try:
            with self._lock:
                if monotonic() < self._next_attempt_time:
                    return None
                if self._backoff_seconds:
                    # Only this caller probes the server; other callers return at once.
                    self._next_attempt_time = monotonic() + self._backoff_seconds
                self._apply_pending_deletions()
            result = command()
        except (redis.RedisError, OSError, ValueError) as error:
            self._record_failure(error)
            return None
        with self._lock:
            self._backoff_seconds = self._next_attempt_time = 0.0
        return result

    def _apply_pending_deletions(self) -> None:
        while self._prefixes_to_delete:
            prefix = _NAMESPACE + self._prefixes_to_delete[-1]
            pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", prefix) + "*"
            keys = self._client.scan_iter(match=pattern, count=_SCAN_BATCH_SIZE)
            while batch := list(islice(keys, _SCAN_BATCH_SIZE)):
                self._client.unlink(*batch)
            self._prefixes_to_delete.pop()

    def _record_failure(self, error: Exception) -> None:
        """Double the backoff, and log a warning if this is the first failure in a row."""
        with self._lock:
            if not self._backoff_seconds:
                # Log only the error's type, because the server's message may quote the password.
                logger.warning(
                    "warning: The cache at %s failed (%s); continuing without it. "
                    "Check the server and --cache-url.",
                    self._address,
                    type(error).__name__,
                )
            self._backoff_seconds = min(
                2 * self._backoff_seconds or _INITIAL_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS
            )
            self._next_attempt_time = monotonic() + self._backoff_seconds


def _create_client(url: str, timeout: float) -> tuple[redis.Redis, str]:
    """Return a client for `url`, and the server's address without credentials."""
    try:
        parts = urlsplit(url)
        address = parts.path if parts.scheme == "unix" else parts.netloc.rpartition("@")[2]
        # An "@" after the host ends a password that contains an unescaped "/", "?" or "#".
        if not address or "@" in "".join(parts[2:]):
            raise ValueError
        client = redis.Redis.from_url(
            re.sub(r"^valkey", "redis", url),
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            retry=Retry(NoBackoff(), 0),
        )
        # Validate the URL's options now; an unknown option would otherwise raise on first use.
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)
    except (ValueError, TypeError, redis.RedisError):
        raise InputError(
            "The cache's address is not a valid URL. Set --cache-url to a URL such as "
            "redis://127.0.0.1:6379/0, and percent-encode its password."
        ) from None
    return client, address
