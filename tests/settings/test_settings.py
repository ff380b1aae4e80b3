"""Tests of setting groups, validation and loading."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from gatekeeper import Settings
from gatekeeper.errors import InputError
from gatekeeper.settings import (
    SETTING_GROUPS,
    SelectionSettings,
    get_setting_names,
    get_setting_specs,
)


def test_load_prefers_arguments_then_variables_then_config_file(tmp_path, monkeypatch):
    config_file = tmp_path / "settings.toml"
    config_file.write_text("keep = 1\nfacts = 1\ncandidates = 1")
    monkeypatch.setenv("GATEKEEPER_FACTS", "2")
    monkeypatch.setenv("GATEKEEPER_CANDIDATES", "2")
    settings = Settings.load(config_file, candidates="3")
    assert (settings.keep, settings.facts, settings.candidates) == (1, 2, 3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"threshold": "60"}, "threshold .* from 0 to 1"),
        ({"keep": "many"}, "keep .* integer"),
        ({"keep": True}, "keep .* integer"),
        ({"kep": 1}, "mean keep"),
    ],
)
def test_load_invalid_override_raises_error_naming_setting(overrides, message):
    with pytest.raises(InputError, match=message):
        Settings.load(**overrides)


@pytest.mark.parametrize(
    ("name", "value", "requirement"),
    [
        ("keep", 2.5, "an integer"),
        ("keep", "5", "an integer"),
        ("keep", True, "an integer"),
        ("keep", None, "an integer"),
        ("budget", 512.0, "an integer"),
        ("threshold", "0.5", "a number"),
        ("mask", "false", "True or False"),
        ("model", 4, "a string"),
        ("device", "gpu", "one of 'auto', 'cpu', 'cuda'"),
        ("keep", 0, "at least 1"),
        ("threshold", float("nan"), "from 0 to 1"),
    ],
)
def test_settings_invalid_value_raises_error_naming_setting(name, value, requirement):
    with pytest.raises(InputError) as error:
        Settings(**{name: value})
    assert str(error.value) == f"{name} is {value!r}, but must be {requirement}."


@pytest.mark.parametrize("create_settings", [Settings, Settings.load])
@pytest.mark.parametrize("name", ["api_key", "cache_url"])
def test_settings_invalid_credential_is_omitted_from_error(create_settings, name):
    with pytest.raises(InputError, match=f"{name} is of type list") as error:
        create_settings(**{name: ["s3cret"]})
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("create_settings", [Settings, Settings.load])
def test_settings_accept_compatible_types(create_settings, tmp_path):
    settings = create_settings(threshold=1, keep=np.int64(3), index=tmp_path, budget=None)
    assert (settings.threshold, settings.keep, settings.index) == (1, 3, str(tmp_path))


def test_settings_defaults_are_valid():
    for spec in get_setting_specs(Settings):
        spec.validate_value(spec.default)


def test_settings_are_frozen_and_validated_on_replace():
    with pytest.raises(FrozenInstanceError):
        Settings().keep = 5
    with pytest.raises(InputError, match="budget"):
        replace(Settings(), budget="512")


def test_get_setting_names_assigns_each_setting_to_one_group():
    assert get_setting_names(SelectionSettings) == ("threshold", "keep", "fact_pruning")
    assert get_setting_names(*SETTING_GROUPS) == get_setting_names(Settings)
