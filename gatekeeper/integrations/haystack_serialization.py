"""Serialise the Haystack components and their settings, without credentials."""

from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

from gatekeeper.errors import require_extra
from gatekeeper.settings import Settings, get_setting_specs

with require_extra("haystack", "The Haystack adapter"):
    from haystack import default_from_dict, default_to_dict
    from haystack.core.errors import SerializationError

T = TypeVar("T")


def serialize_component(instance: Any, **parameters: object) -> dict[str, Any]:
    """Serialise `parameters`, and the `budget`, `settings` and models of `instance`.

    Haystack serialises a model that has `to_dict`, and rejects a pipeline with any other.
    """
    return default_to_dict(
        instance,
        **parameters,
        budget=instance.budget,
        settings=instance.settings and _serialize_settings(instance.settings),
        embedder=instance.embedder,
        reranker=instance.reranker,
    )


def deserialize_component(component_class: type[T], data: dict[str, Any]) -> T:
    """Create a `component_class` from `data`, loading the omitted settings as usual."""
    parameters = dict(data.get("init_parameters", {}))
    if isinstance(values := parameters.get("settings"), Mapping):
        parameters["settings"] = Settings.load(**values)
    return default_from_dict(component_class, data | {"init_parameters": parameters})


def _serialize_settings(settings: Settings) -> dict[str, Any]:
    """Return the values that differ from a default, the preset or the user's configuration."""
    loaded, values = Settings.load(preset=settings.preset), {}
    for spec in get_setting_specs(Settings):
        value = getattr(settings, spec.name)
        if spec.is_secret or value is None or value == spec.default == getattr(loaded, spec.name):
            continue
        if spec.is_sensitive:
            value = serialize_url(spec.name, value)
        values[spec.name] = list(value) if isinstance(value, tuple) else value
    return values


def serialize_url(name: str, url: str) -> str | None:
    """Return `url`, or None if it may have credentials and setting `name` supplies it on load.

    Raises:
        SerializationError: `url` may have credentials, and the setting has another value.
    """
    parts = urlsplit(url)
    if not (parts.scheme and ("@" in url or parts.query)):
        return url
    if url != getattr(Settings.load(), name):
        raise SerializationError(
            f"{name} has a user name or a query string, which may contain a credential. "
            f"Set GATEKEEPER_{name.upper()} instead of passing it."
        )
    return None
