"""Month names in several languages."""

import pytest
from babel import Locale

from gatekeeper.text.month_names import find_month_name


@pytest.mark.parametrize("language", ["en", "de", "fr", "es", "ru", "uk", "pl", "sk", "fi", "he"])
@pytest.mark.parametrize("context", ["format", "stand-alone"])
def test_find_month_name_full_cldr_name_is_not_abbreviated(language, context):
    for month, word in Locale(language).months[context]["wide"].items():
        assert find_month_name(word)[:2] == (month, False)


@pytest.mark.parametrize("word", ["out", "set", "ago", "pro", "már", "loka", "Sept"])
def test_find_month_name_short_form_is_abbreviated(word):
    assert find_month_name(word).is_abbreviated


@pytest.mark.parametrize("word", ["x", "I", "te", "marching"])
def test_find_month_name_other_word_returns_none(word):
    assert find_month_name(word) is None
