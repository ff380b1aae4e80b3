"""Hash the inputs of a run, so that saved results are reused only while those are unchanged."""

from functools import cache
from pathlib import Path

from gatekeeper.inference.cache import cache_key
from gatekeeper.settings import (
    SECRET_SETTINGS,
    CacheSettings,
    ServerSettings,
    Settings,
    get_setting_names,
)

INCIDENTAL_SETTINGS = frozenset(
    {
        *get_setting_names(CacheSettings, ServerSettings),
        *SECRET_SETTINGS,
        "index",  # A run builds its own indexes.
        "answer_timeout",  # A run that timed out must be resumable with a longer timeout.
        "embedder_timeout",
        "reranker_timeout",
    }
)
"""Settings that cannot affect a result. They invalidate no saved record and are not reported."""


def compute_digest(*parts: object) -> str:
    """Return a hash of `parts` as 16 hex digits, short enough for a file name."""
    return cache_key(*parts)[:16]


def compute_settings_digest(settings: Settings) -> str:
    """Return a hash of the values in `settings`, excluding `INCIDENTAL_SETTINGS`."""
    names = [name for name in get_setting_names(Settings) if name not in INCIDENTAL_SETTINGS]
    return compute_digest(*(getattr(settings, name) for name in names))


@cache
def compute_source_digest() -> str:
    """Return a hash of the package's source and calibration files.

    Unlike the version number, the hash also changes with edits between releases.
    """
    package_directory = Path(__file__).parent.parent
    paths = sorted([*package_directory.rglob("*.py"), *package_directory.rglob("*.json")])
    return compute_digest(*(path.read_bytes() for path in paths))
