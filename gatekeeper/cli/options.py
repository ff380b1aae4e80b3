"""Creates subcommand parsers that have a flag for each setting, and loads settings from them."""

import argparse
import os
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Any, TypeAlias

from gatekeeper.cli.output import print_warnings
from gatekeeper.settings import (
    SETTING_GROUPS,
    ServerSettings,
    SettingGroup,
    Settings,
    SettingSpec,
    get_setting_names,
    get_setting_specs,
)

Subparsers: TypeAlias = "argparse._SubParsersAction[CommandParser]"

_METAVARS = {bool: "BOOL", int: "N", float: "N", str: "VALUE", list: "VALUE"}
_EPILOG = (
    "Each setting is also a GATEKEEPER_* variable and a key in the config file. "
    "API keys have no flag."
)


class CommandParser(argparse.ArgumentParser):
    """A parser that adds the flags of `unlisted_specs` only if its command is the one that runs."""

    unlisted_specs: Sequence[SettingSpec] = ()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        """Add the remaining flags, then parse `args` into `namespace`."""
        for spec in self.unlisted_specs:
            # A command's own option, such as the `--seed` of `eval`, hides the setting's flag.
            if spec.flag not in self._option_string_actions:
                _add_setting_flag(self, spec, is_listed=False)
        self.unlisted_specs = ()
        return super().parse_known_args(args, namespace)


def add_command(
    subparsers: Subparsers,
    name: str,
    description: str,
    handler: Callable[[argparse.Namespace], int],
    *,
    common_settings: Sequence[str] = (),
) -> CommandParser:
    """Add a subcommand that accepts `--config`, `--help-all` and a flag for each setting.

    Args:
        subparsers: The subcommands of the parent parser.
        name: The subcommand's name. Only "serve" accepts the server settings.
        description: One line of help.
        handler: Receives the parsed options and returns the exit code.
        common_settings: The names of the settings that `--help` lists. `--help-all` lists all.

    Returns:
        The subcommand's parser, to which the caller adds the command's own arguments.
    """
    parser = subparsers.add_parser(
        name,
        help=description,
        description=description,
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    parser.set_defaults(handler=handler)
    groups = [group for group in SETTING_GROUPS if group is not ServerSettings or name == "serve"]
    parser.add_argument(
        "--help-all", action=_HelpAllAction, const=groups, help="also list every setting, and exit"
    )
    section = parser.add_argument_group("common settings")
    section.add_argument("--config", metavar="FILE", help="TOML file of settings")
    specs = _get_flag_specs(*groups)
    parser.unlisted_specs = [spec for spec in specs if spec.name not in common_settings]
    for spec in specs:
        if spec.name in common_settings:
            _add_setting_flag(section, spec, is_listed=True)
    return parser


def load_settings(options: argparse.Namespace) -> Settings:
    """Load the settings, with the flags in `options` taking precedence.

    Prints a warning for each `GATEKEEPER_*` variable that looks like a misspelled setting.

    Raises:
        InputError: If the config file is unreadable or a value is invalid.
    """
    variables = [spec.environment_variable for spec in get_setting_specs(Settings)]
    print_warnings(
        f"{name} is not a setting. Did you mean {matches[0]}?"
        for name in os.environ.keys() - {*variables, "GATEKEEPER_CONFIG"}
        if name.startswith("GATEKEEPER_")
        and (matches := get_close_matches(name, variables, n=1, cutoff=0.9))
    )
    flags = {spec.name: getattr(options, spec.name, None) for spec in _get_flag_specs(Settings)}
    return Settings.load(options.config, **flags)


class _HelpAllAction(argparse.Action):
    """Prints the command's help, then a section for each settings group in `const`, and exits."""

    def __init__(self, option_strings: Sequence[str], dest: str, **keywords: Any) -> None:
        super().__init__(option_strings, dest, nargs=0, default=argparse.SUPPRESS, **keywords)

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        listing = argparse.ArgumentParser(usage=argparse.SUPPRESS, add_help=False)
        for group in self.const:
            section = listing.add_argument_group(group.TITLE.lower())
            for spec in _get_flag_specs(group):
                _add_setting_flag(section, spec, is_listed=True)
        print(parser.format_help(), listing.format_help(), sep="\n", end="", flush=True)
        parser.exit()


def _get_flag_specs(*groups: type[SettingGroup]) -> list[SettingSpec]:
    return [spec for spec in get_setting_specs(*groups) if not spec.is_secret]


def _add_setting_flag(
    section: argparse._ActionsContainer, spec: SettingSpec, *, is_listed: bool
) -> None:
    """Add the flag. Its value stays a string, which `Settings.load` parses."""
    default = spec.format_default()
    help_text = f"{spec.description} (default: {default})" if default else spec.description
    # Only server flags may omit the value. Other commands take paths, and such a flag would
    # consume the next path as its value.
    is_switch = spec.default is False and spec.name in get_setting_names(ServerSettings)
    switch_keywords: dict[str, Any] = {"nargs": "?", "const": "true"} if is_switch else {}
    section.add_argument(
        spec.flag,
        metavar="|".join(spec.choices) or _METAVARS[spec.value_type],
        help=help_text if is_listed else argparse.SUPPRESS,
        **switch_keywords,
    )
