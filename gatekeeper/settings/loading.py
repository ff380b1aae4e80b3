"""The `Settings` class, loaded from the config file, environment variables and arguments."""

import os
import tomllib
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from gatekeeper.errors import InputError
from gatekeeper.settings.answer import InstructionSettings, SamplingSettings
from gatekeeper.settings.groups import (
    CacheSettings,
    CompressionSettings,
    CompressionTuningSettings,
    EmbedderSettings,
    GenerationSettings,
    IndexSettings,
    LocalModelSettings,
    PromptSettings,
    RetrievalSettings,
    RewriterSettings,
    ScoringSettings,
    SelectionSettings,
    ServerSettings,
)
from gatekeeper.settings.presets import PresetMetaclass, PresetSettings
from gatekeeper.settings.schema import SettingGroup, get_setting_specs


# A dataclass collects fields from its last base to its first, so the stages are listed in reverse.
@dataclass(frozen=True, kw_only=True)
class Settings(
    ServerSettings,
    CacheSettings,
    RewriterSettings,
    CompressionTuningSettings,
    CompressionSettings,
    SamplingSettings,
    InstructionSettings,
    GenerationSettings,
    PromptSettings,
    SelectionSettings,
    ScoringSettings,
    RetrievalSettings,
    EmbedderSettings,
    LocalModelSettings,
    IndexSettings,
    PresetSettings,
    metaclass=PresetMetaclass,
):
    """All settings under flat names, such as `Settings(keep=5).keep`.

    `Settings()` has the built-in defaults. `Settings.load()` also reads the user's configuration.
    In both, `preset` supplies values for the settings that are not given; `dataclasses.replace`
    gives them all. docs/reference/settings.md lists every setting.

    Raises:
        InputError: If a value has the wrong type or is out of range. The message names the setting.
    """

    @classmethod
    def load(cls, config: str | Path | None = None, **overrides: object) -> Self:
        """Merge the config file, `GATEKEEPER_*` variables and `overrides`, in rising precedence.

        Args:
            config: A TOML file. Defaults to `GATEKEEPER_CONFIG`, and then to config.toml in the
                user's config directory, if it exists.
            **overrides: Values by setting name. Strings are parsed, and None is ignored.

        Returns:
            The merged and validated settings.

        Raises:
            InputError: If the file is unreadable, a name is unknown or a value is invalid.
        """
        specs = {spec.name: spec for spec in get_setting_specs(cls)}
        values = _read_config_file(config)
        for name, spec in specs.items():
            if environment_value := os.environ.get(spec.environment_variable):
                values[name] = environment_value
        values |= {name: value for name, value in overrides.items() if value is not None}
        if unknown_names := values.keys() - specs.keys():
            name = min(unknown_names)
            matches = get_close_matches(name, specs, n=1)
            hint = f" Did you mean {matches[0]}?" if matches else ""
            raise InputError(f"There is no setting named {name!r}.{hint}")
        return cls(**{name: specs[name].parse_value(value) for name, value in values.items()})


SETTING_GROUPS: tuple[type[SettingGroup], ...] = Settings.__bases__[::-1]
"""The groups of settings, in pipeline order."""

SECRET_SETTINGS = frozenset(spec.name for spec in get_setting_specs(Settings) if spec.is_secret)
"""The names of the API keys."""

SENSITIVE_SETTINGS = frozenset(
    spec.name for spec in get_setting_specs(Settings) if spec.is_sensitive
)
"""The names of the API keys, and of the URLs, which may contain a password."""


def _read_config_file(config: str | Path | None) -> dict[str, Any]:
    """Parse the config file. Only the file at the default path may be missing."""
    from platformdirs import user_config_path

    config = config or os.environ.get("GATEKEEPER_CONFIG")
    path = Path(config).expanduser() if config else user_config_path("gatekeeper") / "config.toml"
    if not config and not path.exists():
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the config file {path} as UTF-8 TOML: {error}.") from None
