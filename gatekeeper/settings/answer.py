"""The settings of the answer model's instructions and sampling, which one call can override."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict, TypeVar

from gatekeeper.errors import InputError
from gatekeeper.settings.schema import SettingGroup, define_setting, get_setting_specs

_GroupT = TypeVar("_GroupT", bound=SettingGroup)
_MAX_CHARS = {"system_prompt": 200_000, "answer_language": 100}


@dataclass(frozen=True, kw_only=True)
class InstructionSettings(SettingGroup):
    """What the system message tells the answer model."""

    TITLE = "Instructions"

    system_prompt: str | None = define_setting(
        None, "text that begins the system message, before the rules for evidence and citations"
    )
    answer_language: str | None = define_setting(
        None, "language of the answer, such as German or de (default: the question's)"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, max_chars in _MAX_CHARS.items():
            if not (text := getattr(self, name)):
                continue
            if len(text) > max_chars:
                raise InputError(
                    f"{name} has {len(text):,} characters, and the limit is {max_chars:,}."
                )
            if surrogate := re.search("[\ud800-\udfff]", text):
                raise InputError(f"{name} is not valid Unicode at character {surrogate.start()}.")


@dataclass(frozen=True, kw_only=True)
class SamplingSettings(SettingGroup):
    """The answer model's sampling parameters. One that the model rejects is omitted."""

    TITLE = "Sampling"

    temperature: float = define_setting(0.0, "sampling temperature", minimum=0, maximum=2)
    top_p: float | None = define_setting(
        None, "probability mass of nucleus sampling", minimum=0, maximum=1
    )
    seed: int | None = define_setting(None, "random seed", minimum=-1, maximum=2**63 - 1)
    stop: Sequence[str] | None = define_setting(
        None, "sequences that end the answer; in a flag, one string or a JSON array"
    )
    presence_penalty: float | None = define_setting(
        None, "penalty for a token that has occurred", minimum=-2, maximum=2
    )
    frequency_penalty: float | None = define_setting(
        None, "penalty for each occurrence of a token", minimum=-2, maximum=2
    )
    reasoning_effort: str | None = define_setting(
        None, "effort of a reasoning model, such as none, low or high"
    )

    @property
    def sampling_parameters(self) -> dict[str, Any]:
        """The Chat Completions parameters that differ from the default, as built-in types."""
        return {
            spec.name: spec.value_type(value)
            for spec in get_setting_specs(SamplingSettings)
            if (value := getattr(self, spec.name)) not in (spec.default, (), "")
        }


class AnswerOptions(TypedDict, total=False):
    """The settings that one call can override. None keeps the configured value."""

    system_prompt: str | None
    answer_language: str | None
    answer_tokens: int | None
    temperature: float | None
    top_p: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    presence_penalty: float | None
    frequency_penalty: float | None
    reasoning_effort: str | None


def apply_answer_options(settings: _GroupT, options: Mapping[str, Any] | None) -> _GroupT:
    """Return `settings` with the values of `options`, an `AnswerOptions`, that are not None.

    Raises:
        InputError: A name is not in `AnswerOptions`, or a value is invalid.
    """
    options = options or {}
    if unknown_names := options.keys() - AnswerOptions.__optional_keys__:
        raise InputError(
            f"There is no argument or answer option named {min(unknown_names)!r}. "
            f"The options are {', '.join(AnswerOptions.__annotations__)}."
        )
    values = {name: value for name, value in options.items() if value is not None}
    return replace(settings, **values) if values else settings
