"""Settings, grouped by pipeline stage and exposed under flat names by `Settings`."""

from gatekeeper.settings.answer import (
    AnswerOptions,
    InstructionSettings,
    SamplingSettings,
    apply_answer_options,
)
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
from gatekeeper.settings.loading import (
    SECRET_SETTINGS,
    SENSITIVE_SETTINGS,
    SETTING_GROUPS,
    Settings,
)
from gatekeeper.settings.presets import PRESETS, PresetSettings
from gatekeeper.settings.schema import (
    SettingGroup,
    SettingSpec,
    get_setting_names,
    get_setting_specs,
)

__all__ = [
    "PRESETS",
    "SECRET_SETTINGS",
    "SENSITIVE_SETTINGS",
    "SETTING_GROUPS",
    "AnswerOptions",
    "CacheSettings",
    "CompressionSettings",
    "CompressionTuningSettings",
    "EmbedderSettings",
    "GenerationSettings",
    "IndexSettings",
    "InstructionSettings",
    "LocalModelSettings",
    "PresetSettings",
    "PromptSettings",
    "RetrievalSettings",
    "RewriterSettings",
    "SamplingSettings",
    "ScoringSettings",
    "SelectionSettings",
    "ServerSettings",
    "SettingGroup",
    "SettingSpec",
    "Settings",
    "apply_answer_options",
    "get_setting_names",
    "get_setting_specs",
]
