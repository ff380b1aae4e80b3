"""Extract protected facts: the numbers, dates, names, identifiers and negations in a text."""

import re

from gatekeeper.text.entities import extract_entities
from gatekeeper.text.terms import extract_terms
from gatekeeper.text.tokens import estimate_rarity

_HAN = re.compile(r"[\u3400-\u9fff]+")
_HAN_DIGITS = "零〇一二两三四五六七八九十百千万亿"
_URL_OR_EMAIL = re.compile(
    r"(?a:\bhttps?://[!#-&(-;=?-~]*[\w/]|(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+)"
)
_NUMBER = re.compile(
    r"(?<![A-Za-z\d_])(?<!\d[./(])(?:(?<![\w)-])[-−])?[$€£¥₽]?\d+(?:[.,:/-]\d+)*+"
    r"(?:T\d[\d:.+-]*\dZ?)?(?: ?%|[A-Za-z]{1,4}\b|[万亿年月日号元])?"
)
_SPELLED_NUMBER_OR_DATE = re.compile(
    r"\b(?:(?i:zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|half|twice"
    r"|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    r"|hundred|thousand|[mb]illion|today|tomorrow|yesterday"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|дв[ае]|двух|три|тр[её]х|четыре|четыр[её]х|(?:пят|шест|сем|девят|десят)ь|восемь|сорок|сто"
    r"|[а-я]{2,8}дцат[ьи]|[а-я]{3,6}десят|тысяч\w*|милли(?:он|ард)\w*|сегодня|завтра|вчера"
    r"|(?:январ|феврал|апрел|июн|июл|сентябр|октябр|ноябр|декабр)[ьяе]|(?:март|август)[ае]?|ма[йяе]"
    r"|(?:понедельник|вторник|четверг)[ау]?|среду|(?:пятниц|суббот)[аыуе]|воскресень[ея])"
    r"|(?:Jan|Febr)uary|March|April|June|July|August|(?:Septem|Octo|Novem|Decem)ber|May(?= \d))\b"
    rf"|[{_HAN_DIGITS}]{{2,}}|[二两三四五六七八九十][个年月日号天次元人台件位]|[今明昨]天"
    r"|(?:星期|周)[一二三四五六日天]"
)
NEGATION = re.compile(
    r"(?i:\b(?:no|not|never|none|nor|neither|nothing|nobody|nowhere|cannot|without|unless|except"
    r"|[a-z]{2,6}n['’]t|не|нет|ни|без|нельзя|никогда|никто|ничего|нигде|никак\w*|кроме)\b)"
    r"|禁止|[不没未无非勿]"
)
# Chinese has no capitals, so names are detected by brackets, titles, suffixes and common surnames.
_HAN_NAME = re.compile(
    r"《[^《》]{1,30}》|[\u3400-\u9fff](?:先生|女士|教授|医生)"
    r"|[\u3400-\u9fff]{2}(?:公司|集团|大学|银行|医院|机场|省|市(?!场)|县)"
    r"|[王李张刘陈杨赵吴孙朱胡郭][\u3400-\u9fff]"
)
_SENTENCE_INITIAL_WORD = re.compile(r"(?:^|[.!?:\n\"“«(*•>|-])[ \t]*+(\w+)")
# Bounds on `estimate_rarity`. "However" is more frequent than "however", so comparing the two forms
# is not enough, but no name is this frequent in lowercase.
_COMMON_SHORT_WORD_RARITY = (1, 12_000)
_COMMON_LONG_WORD_RARITY = (1, 100_000)
_MAX_SHORT_WORD_CHARS = 9
_CLAUSE_END = re.compile(r"\n|(?<=\w{3}[.!?]) ")


def extract_protected_facts(text: str) -> frozenset[str]:
    """Return the facts that compression must not lose or invent, as `text` spells them."""
    return frozenset([*_extract_values(text), *_extract_names(text), *NEGATION.findall(text)])


def find_missing_facts(text: str, other_text: str) -> frozenset[str]:
    """Return the protected facts of `text` that `other_text` lacks, ignoring case and inflection.

    Negations are compared by count: "not" may replace "never", but one cannot replace two.
    """
    other_values = {value.casefold() for value in _extract_values(other_text)}
    other_terms = set(extract_terms(other_text))
    negations = NEGATION.findall(text)
    return frozenset(
        [
            *(value for value in _extract_values(text) if value.casefold() not in other_values),
            *(
                name
                for name in _extract_names(text)
                if not other_terms.issuperset(extract_terms(name))
            ),
            *negations[len(NEGATION.findall(other_text)) :],
        ]
    )


def _extract_values(text: str) -> list[str]:
    """Return the distinct URLs, email addresses, numbers and dates in `text`."""
    values = [
        *_URL_OR_EMAIL.findall(text),
        *_NUMBER.findall(text),
        *_SPELLED_NUMBER_OR_DATE.findall(text),
    ]
    return list(dict.fromkeys(values))


def _extract_names(text: str) -> list[str]:
    initial_words = set(_SENTENCE_INITIAL_WORD.findall(text))
    names = _HAN_NAME.findall(text)
    for clause in dict.fromkeys(_CLAUSE_END.split(_HAN.sub("\n", text))):
        for entity in extract_entities(clause):
            first_word, _, other_words = (name := entity.text).partition(" ")
            if entity.kind == "proper" and _is_common_word(
                first_word.split("'")[0].split("’")[0], initial_words
            ):
                name = re.sub(r"^(?:[a-z&]+ )+", "", other_words)
            # Check the clause first: searching all of `text` for each name takes quadratic time.
            if name in clause or name in text:
                names.append(name)
    return [name for name in names if name[1:] and not _NUMBER.fullmatch(name)]


def _is_common_word(word: str, initial_words: set[str]) -> bool:
    """Return whether `word` is capitalized only to start a sentence: "Please", but not "Alice"."""
    if word == "I":
        return True
    is_initial = word in initial_words and word.istitle()
    is_short = word.isascii() and len(word) <= _MAX_SHORT_WORD_CHARS
    max_rarity = _COMMON_SHORT_WORD_RARITY if is_short else _COMMON_LONG_WORD_RARITY
    return is_initial and estimate_rarity(word.lower()) < max(estimate_rarity(word), max_rarity)
