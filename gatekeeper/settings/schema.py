"""Declaration, introspection and validation of settings."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

from gatekeeper.errors import InputError

T = TypeVar("T")

_TYPE_DESCRIPTIONS = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "a string",
    list: "a list of non-empty strings",
}
# The abstract number types admit NumPy scalars, and an integer for a float setting.
_ACCEPTED_TYPES: dict[type, type] = {bool: bool, int: Integral, float: Real, str: str}


def define_setting(
    default: T, description: str, *, minimum: float | None = None, maximum: float | None = None
) -> T:
    """Define a field with a `default`, a `description` and an optional inclusive range."""
    metadata = {"description": description, "minimum": minimum, "maximum": maximum}
    return field(default=default, metadata=metadata)


def define_url(default: T, description: str) -> T:
    """Define a URL field with a `default`. It is never printed, since it may contain a password."""
    return field(default=default, repr=False, metadata={"description": description})


def define_secret(description: str) -> str | None:
    """Define a field that is never printed and has no flag: other users can read a command line."""
    return field(default=None, repr=False, metadata={"description": description, "is_secret": True})


@dataclass(frozen=True, kw_only=True)
class SettingSpec:
    """The declaration of one setting. It drives validation, flags and the settings reference.

    Attributes:
        name: The argument name and TOML key.
        description: The help text.
        default: The value when nothing is configured.
        value_type: `bool`, `int`, `float`, `str`, or `list` for a sequence of strings.
        choices: The allowed strings, or empty if any value of the type is allowed.
        is_optional: Whether None is allowed.
        is_sensitive: Whether the value may contain a credential and must not be printed.
        is_secret: Whether the value is a key, which has no command-line flag.
        minimum: The inclusive lower bound of a number.
        maximum: The inclusive upper bound of a number.
    """

    name: str
    description: str
    default: object
    value_type: type
    choices: tuple[str, ...]
    is_optional: bool
    is_sensitive: bool
    is_secret: bool = False
    minimum: float | None = None
    maximum: float | None = None

    @property
    def flag(self) -> str:
        """The command-line flag, such as `--head-tokens`."""
        return "--" + self.name.replace("_", "-")

    @property
    def environment_variable(self) -> str:
        """The environment variable, such as `GATEKEEPER_HEAD_TOKENS`."""
        return f"GATEKEEPER_{self.name.upper()}"

    def format_default(self) -> str:
        """Return the default as it is typed in a flag, or an empty string if it is None."""
        if isinstance(self.default, bool):
            return str(self.default).lower()
        return "" if self.default is None else str(self.default)

    def format_range(self) -> str:
        """Return the allowed range in words, or an empty string if there is none."""
        if self.minimum is None:
            return ""
        if self.maximum is None:
            return f"at least {self.minimum}"
        return f"from {self.minimum} to {self.maximum}"

    def validate_value(self, value: Any) -> None:
        """Raise `InputError` unless `value` has this setting's type and is within its range."""
        if value is None and self.is_optional:
            return
        if self.choices and value not in self.choices:
            requirement = "one of " + ", ".join(map(repr, self.choices))
        elif not self._has_expected_type(value):
            requirement = _TYPE_DESCRIPTIONS[self.value_type]
        elif not self._is_in_range(value):
            requirement = self.format_range()
        else:
            return
        raise InputError(f"{self.name} is {self._format_value(value)}, but must be {requirement}.")

    def parse_value(self, value: object) -> Any:
        """Convert `value`, such as the string "5" from a flag, to this setting's type.

        Raises:
            InputError: If `value` cannot be converted.
        """
        if self.value_type is list:
            if isinstance(value, str) and value.startswith('["'):
                import json

                with suppress(ValueError):
                    return json.loads(value)
            return value
        if isinstance(value, bool | os.PathLike):
            # pydantic would convert True to 1 and reject a path. `SettingGroup` checks both.
            return value
        if (
            self.value_type is str
            and not self.choices
            and isinstance(value, str)
            and value.isascii()
        ):
            return value  # Nothing to convert or reject, so the 25 ms import is avoided.
        # pydantic_core has pydantic's parsers, without the 0.1 s that importing pydantic takes.
        from pydantic_core import SchemaValidator, ValidationError

        schema: Any = (
            {"type": "literal", "expected": list(self.choices)}
            if self.choices
            else {"type": self.value_type.__name__}
        )
        try:
            return SchemaValidator(schema).validate_python(value)
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise InputError(f"{self.name} is {self._format_value(value)}. {cause}.") from None

    def _has_expected_type(self, value: object) -> bool:
        if self.value_type is list:
            return isinstance(value, list | tuple) and all(
                isinstance(item, str) and item for item in value
            )
        if isinstance(value, bool):  # bool is a subclass of int
            return self.value_type is bool
        return type(value) is self.value_type or isinstance(value, _ACCEPTED_TYPES[self.value_type])

    def _is_in_range(self, value: float) -> bool:
        return (self.minimum is None or value >= self.minimum) and (
            self.maximum is None or value <= self.maximum
        )

    def _format_value(self, value: object) -> str:
        return f"of type {type(value).__name__}" if self.is_sensitive else repr(value)


@dataclass(frozen=True, kw_only=True)
class SettingGroup:
    """Base class of the groups of settings. Every field is validated on construction.

    A path object is accepted for a string setting and stored as a string. A list setting is
    stored as a tuple, and accepts a single string.

    Raises:
        InputError: If a value has the wrong type or is out of range. The message names the setting.
    """

    TITLE: ClassVar[str]
    """The group's heading in `--help-all` and in the settings reference."""

    def __post_init__(self) -> None:
        for spec in get_setting_specs(type(self)):
            value = getattr(self, spec.name)
            if value is spec.default:  # each call with a `budget` copies the settings
                continue
            if spec.value_type is str and isinstance(value, os.PathLike):
                value = os.fspath(value)
                object.__setattr__(self, spec.name, value)
            if spec.value_type is list and isinstance(value, str | list):
                value = (value,) if isinstance(value, str) else tuple(value)
                object.__setattr__(self, spec.name, value)
            spec.validate_value(value)


def get_setting_specs(*groups: type[SettingGroup]) -> tuple[SettingSpec, ...]:
    """Return the declarations of the settings in `groups`, in order. `Settings` gives them all."""
    # mypy checks a class against the `__hash__` of its instances, and rejects it as a cache key.
    return _build_specs(groups)  # type: ignore[arg-type]


def get_setting_names(*groups: type[SettingGroup]) -> tuple[str, ...]:
    """Return the names of the settings in `groups`, in order. `Settings` gives them all."""
    return tuple(spec.name for spec in get_setting_specs(*groups))


@cache
def _build_specs(groups: tuple[type[SettingGroup], ...]) -> tuple[SettingSpec, ...]:
    return tuple(_build_spec(group_field) for group in groups for group_field in fields(group))


def _build_spec(group_field: Field[Any]) -> SettingSpec:
    annotation: Any = group_field.type
    type_arguments = get_args(annotation)
    choices = type_arguments if get_origin(annotation) is Literal else ()
    value_type = str if choices else (type_arguments or [annotation])[0]
    return SettingSpec(
        name=group_field.name,
        default=group_field.default,
        value_type=list if get_origin(value_type) is Sequence else value_type,
        choices=choices,
        is_optional=NoneType in type_arguments,
        is_sensitive=not group_field.repr,
        **group_field.metadata,
    )
