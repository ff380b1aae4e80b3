"""The reply "Not found." in the languages that an answer model is commonly asked to write."""

import re
from functools import cache
from typing import NamedTuple


class AnswerLanguage(NamedTuple):
    """A language's English name, its own name, and its translation of "Not found."."""

    name: str
    native_name: str
    not_found_answer: str


_LANGUAGES = {
    "ar": AnswerLanguage("Arabic", "العربية", "لم يتم العثور عليه."),
    "bg": AnswerLanguage("Bulgarian", "български", "Не е намерено."),
    "cs": AnswerLanguage("Czech", "čeština", "Nenalezeno."),
    "da": AnswerLanguage("Danish", "dansk", "Ikke fundet."),
    "de": AnswerLanguage("German", "Deutsch", "Nicht gefunden."),
    "el": AnswerLanguage("Greek", "ελληνικά", "Δεν βρέθηκε."),
    "en": AnswerLanguage("English", "English", "Not found."),
    "es": AnswerLanguage("Spanish", "español", "No encontrado."),
    "fa": AnswerLanguage("Persian", "فارسی", "یافت نشد."),
    "fi": AnswerLanguage("Finnish", "suomi", "Ei löytynyt."),
    "fr": AnswerLanguage("French", "français", "Introuvable."),
    "he": AnswerLanguage("Hebrew", "עברית", "לא נמצא."),
    "hi": AnswerLanguage("Hindi", "हिन्दी", "नहीं मिला।"),
    "hu": AnswerLanguage("Hungarian", "magyar", "Nem található."),
    "id": AnswerLanguage("Indonesian", "Bahasa Indonesia", "Tidak ditemukan."),
    "it": AnswerLanguage("Italian", "italiano", "Non trovato."),
    "ja": AnswerLanguage("Japanese", "日本語", "見つかりません。"),
    "ko": AnswerLanguage("Korean", "한국어", "찾을 수 없습니다."),
    "nl": AnswerLanguage("Dutch", "Nederlands", "Niet gevonden."),
    "no": AnswerLanguage("Norwegian", "norsk", "Ikke funnet."),
    "pl": AnswerLanguage("Polish", "polski", "Nie znaleziono."),
    "pt": AnswerLanguage("Portuguese", "português", "Não encontrado."),
    "ro": AnswerLanguage("Romanian", "română", "Nu a fost găsit."),
    "ru": AnswerLanguage("Russian", "русский", "Не найдено."),
    "sv": AnswerLanguage("Swedish", "svenska", "Hittades inte."),
    "th": AnswerLanguage("Thai", "ไทย", "ไม่พบ"),
    "tr": AnswerLanguage("Turkish", "Türkçe", "Bulunamadı."),
    "uk": AnswerLanguage("Ukrainian", "українська", "Не знайдено."),
    "vi": AnswerLanguage("Vietnamese", "Tiếng Việt", "Không tìm thấy."),
    "zh": AnswerLanguage("Chinese", "中文", "未找到。"),
}
_ALTERNATIVE_ANSWERS = (
    "没有找到",
    "Non trouvé",
    "Pas trouvé",
    "No se encontró",
    "見つかりませんでした",
)


def find_answer_language(language: str) -> AnswerLanguage | None:
    """Return the entry for `language`, a name or an ISO 639-1 code, or None if there is none."""
    key = language.strip().casefold()
    for code, entry in _LANGUAGES.items():
        if key in (code, entry.name.casefold(), entry.native_name.casefold()):
            return entry
    return None


def is_not_found_answer(text: str) -> bool:
    """Return whether the first sentence of `text` is "Not found" or a translation of it."""
    return _normalize_first_sentence(text) in _get_normalized_answers()


@cache
def _get_normalized_answers() -> frozenset[str]:
    answers = [entry.not_found_answer for entry in _LANGUAGES.values()]
    return frozenset(map(_normalize_first_sentence, [*answers, *_ALTERNATIVE_ANSWERS]))


def _normalize_first_sentence(text: str) -> str:
    sentence = re.split("[.!。！।]", re.sub(r"\A\W+", "", text), maxsplit=1)[0]
    return re.sub(r"[\W_]+", " ", sentence).strip().casefold()
