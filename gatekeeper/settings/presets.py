"""Presets: named values for other settings, which replace the built-in defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from gatekeeper.settings.schema import SettingGroup, define_setting

PRESETS: Mapping[str, Mapping[str, object]] = {
    "reference": {
        "search": "dense",
        "query_correction": False,
        "candidates": 50,
        "links": 0,
        "paraphrase_search": False,
        "list_expansion": False,
        "computed_values": False,
        "temporal_search": False,
        "evidence_planning": False,
        "scorer_method": "json",
        "facts": 3,
        "low_confidence_check": False,
        "threshold": 0.6,
        "keep": 10,
        "fact_pruning": False,
        "tail": True,
        "passage_expansion": False,
    },
}
"""The values of each preset other than "default", by setting name."""


@dataclass(frozen=True, kw_only=True)
class PresetSettings(SettingGroup):
    """A preset supplies values for other settings. Explicit settings override them."""

    TITLE = "Preset"

    preset: Literal["default", "reference"] = define_setting(
        "default", "'reference' runs the original design, and requires scorer_url"
    )


class PresetMetaclass(type):
    """Adds the values of `preset` to a constructor's arguments.

    `__post_init__` cannot do this, because it cannot distinguish an argument from a default.
    """

    def __call__(cls, *arguments: object, **values: object) -> Any:
        """Create an instance from `values`, with the preset's value for each omitted setting."""
        preset_values = PRESETS.get(str(values.get("preset")), {})
        return super().__call__(*arguments, **{**preset_values, **values})
