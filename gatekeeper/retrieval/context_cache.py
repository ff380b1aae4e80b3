"""Cache the context of a query for as long as the index and its source files are unchanged."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

import orjson

from gatekeeper.inference.cache import cache_for, cache_key
from gatekeeper.llm.endpoint import should_mask_context
from gatekeeper.results import Context, Query
from gatekeeper.settings import SENSITIVE_SETTINGS, ServerSettings, Settings, get_setting_names
from gatekeeper.storage.base import Store
from gatekeeper.storage.freshness import FileState
from gatekeeper.storage.records import DocumentFilter, DocumentRecord
from gatekeeper.version import __version__

if TYPE_CHECKING:
    from pydantic import TypeAdapter

# Increment this when a field of `_CacheEntry`, or of a type inside it, is added or renamed.
_ENTRY_FORMAT = "v6"
# Replicas that differ only in server settings, API keys or connection URLs share entries.
_IGNORED_SETTINGS = SENSITIVE_SETTINGS.union(get_setting_names(ServerSettings))
_KEY_SETTINGS = [name for name in get_setting_names(Settings) if name not in _IGNORED_SETTINGS]


@dataclass(frozen=True)
class _CacheEntry:
    context: Context
    files: list[DocumentRecord]
    """The source files that must be unchanged for the entry to be valid."""


class ContextCache:
    """Reads and writes the cache entry of one query."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        query: Query,
        document_filter: DocumentFilter,
        reranker_identity: str = "",
    ) -> None:
        """Compute the cache key.

        Args:
            store: The index. Its generation, which changes on every write, is part of the key.
            settings: Selects the cache backend, and is part of the key.
            query: The question and its history.
            document_filter: The documents that the query searches.
            reranker_identity: Identifies the reranker object or server, if there is one.
        """
        self._store = store
        self._cache = cache_for(settings)
        self._check_files = settings.check_files
        self._generation = store.get_generation()
        digest = cache_key(
            __version__,
            self._generation,
            [getattr(settings, name) for name in _KEY_SETTINGS],
            settings.scorer_url,
            reranker_identity,
            should_mask_context(settings),
            query,
            document_filter.source,
            repr(document_filter.conditions),
            sorted(store.metadata.reserved_names),
            document_filter.paths,
        )
        self._key = f"{_build_index_prefix(store)}{_ENTRY_FORMAT}:{digest}"

    def load_context(self) -> Context | None:
        """Return the cached context, or None if there is none or a source file has changed."""
        if (data := self._cache.get(self._key)) is None:
            return None
        entry = _get_entry_adapter().validate_json(data)
        if any(
            self._store.attachment.get_file_state(record) != "current" for record in entry.files
        ):
            return None
        return replace(entry.context, scorer_prompt_tokens=0, scorer_output_tokens=0)

    def save_context(
        self, context: Context, file_states: Mapping[DocumentRecord, FileState]
    ) -> None:
        """Cache a context, unless a retry could improve it or the index changed during the query.

        Args:
            context: The result. It is not cached if a chunk was scored by the fallback scorer.
            file_states: The documents that retrieval loaded. If one is stale, nothing is cached.
        """
        has_stale_file = any(state != "current" for state in file_states.values())
        # `note` holds the language model's error if the embedded scorer replaced it.
        used_fallback_scorer = any(candidate.note for candidate in context.candidates)
        if has_stale_file or used_fallback_scorer:
            return
        if self._store.get_generation() == self._generation:
            files = [record for record in file_states if record.is_file and self._check_files]
            self._cache.put(self._key, orjson.dumps(_CacheEntry(context, files)))


def invalidate_contexts(store: Store, settings: Settings) -> None:
    """Delete every context of `store` from the cache that `settings` selects.

    A new index generation makes old entries unreachable, but they may still contain removed text.
    """
    cache_for(settings).forget(_build_index_prefix(store))


def _build_index_prefix(store: Store) -> str:
    return f"context:{cache_key(store.location)[:16]}:"


@cache
def _get_entry_adapter() -> "TypeAdapter[_CacheEntry]":
    from pydantic import TypeAdapter

    return TypeAdapter(_CacheEntry)
