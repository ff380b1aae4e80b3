"""Finds labels: identifiers and words that name a credential, such as `DB_PASSWORD_PROD`."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gatekeeper.text.credentials.prefiltering import find_prefixed_matches

# Stems that are recognised inside longer words, for inflection and compounds.
_PASSWORD_STEMS = (
    r"pass[_ -]?(?:word|phrase|code)|passwd|passwort|kennwort|парол[ьяеюи]|mot de passe|contraseña"
    r"|access[_ -]?code|wachtwoord|hasło|lösenord|salasana|şifre"
    r"|密码|密碼|口令|パスワード|비밀번호|identified by|securestring"
    r"|(?<=[a-z]{3})(?<!com)(?<!sur)(?<!ver)(?<!der)(?<!res)pass(?![a-z])"
)
_KEY_QUALIFIERS = (
    r"api|app|access|account|auth|secret|private|shared|encryption|signing|master|licen[cs]e"
    r"|subscription|client"
)
_STEM = re.compile(
    rf"(?P<password>{_PASSWORD_STEMS})"
    r"|(?P<abbreviation>pass|pwd?|psk|pin|senha)"
    rf"|(?P<key>(?:{_KEY_QUALIFIERS})[_ -]?(?:key|secret)|secret"
    r"|community(?:.?string)?|секрет|密钥|令牌)"
    r"|(?P<token>token|токен)"
    r"|(?P<hint>credential|cred|log[ -]?[io]n|sign[ -]?in|auth|key|ключ|schlüssel)",
    re.IGNORECASE,
)
# Every match of `_STEM` starts with one of these.
_STEM_PREFIXES = """pass kennwort парол mot contrase acc wachtwoord hasło lösenord salasana şifre 密
    口令 パスワード 비밀번호 identified sec pw psk pin senha ap auth private shared encryption sign
    master licen subscription client community секрет 令牌 token токен cred log key ключ
    schlüssel""".split()  # noqa: SIM905
_NAME_PREFIX = re.compile(r"[A-Za-z\d_.-]{0,60}+")
_NAME_SUFFIX = re.compile(r"(?:[A-Za-zа-я\d_]|[.-](?=[A-Za-z])){0,60}+")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# After a stem, these name a property of a credential: PASSWORD_FILE, tokenCount.
_PROPERTY_WORDS = frozenset(
    """file path dir name names id ids arn url uri endpoint type length len size count limit min max
    policy field label prompt header prefix pattern regex format ref env var command expiry
    expiration expires age ttl timeout required enabled authentication encryption algorithm method
    mode error hint reset usage index manager provider version source less fingerprint
    pair""".split()  # noqa: SIM905
)
_CREDENTIAL_TOKEN_PREFIX = re.compile(
    r"(?i)(?:api|access|auth|bearer|refresh|session|secret|security|private|bot)[ _-]?\Z"
)
_CURSOR_TOKEN_PREFIX = re.compile(r"(?i)(?:next|page|block|continuation|starting)[ _-]?\Z")
# Such as bindpw or DBPWD. OLDPWD is a directory.
_ABBREVIATED_COMPOUND = re.compile(r"(?<![^\W_])(?:[a-z]{2,12}pwd?|(?!OLD)[A-Z]{2,12}PWD?)\Z")
_NEXT_WORD = re.compile(r" [A-Za-z]{1,20}+")

LabelKind = Literal["password", "key", "token", "hint"]
"""In descending order of evidence. A "token" is often a lexer's, and a "hint" is a word such as
"login" that only suggests a credential nearby."""


class Label(NamedTuple):
    """An identifier or word that names a credential.

    Attributes:
        start: The start offset of the whole identifier.
        end: Its exclusive end offset.
        name: Its text.
        kind: The kind of credential.
        has_suffix: Whether words follow the stem, as in `password_prod` or `passwords`.
    """

    start: int
    end: int
    name: str
    kind: LabelKind
    has_suffix: bool


def find_labels(text: str) -> Iterator[Label]:
    """Yield the labels in `text`, in order. An identifier yields one for each of its stems."""
    for stem in find_prefixed_matches(_STEM, _STEM_PREFIXES, text):
        before = text[max(0, stem.start() - 60) : stem.start()]
        prefix = _match_text(_NAME_PREFIX, before[::-1], 0)[::-1]
        suffix = _match_text(_NAME_SUFFIX, text, stem.end())
        if kind := _classify_stem(stem, before, suffix):
            name = prefix + stem[0] + suffix
            has_suffix = any(map(str.isalpha, suffix))
            yield Label(
                stem.start() - len(prefix), stem.end() + len(suffix), name, kind, has_suffix
            )


def is_credential_name(value: str) -> bool:
    """Return whether `value` is an identifier such as `new_password`, not a credential itself."""
    words = _NAME_WORD.findall(value) if re.fullmatch(r"[A-Za-z_.-]+", value) else []
    return any(_STEM.fullmatch(word) or _STEM.fullmatch(word.removesuffix("s")) for word in words)


def _classify_stem(stem: re.Match[str], before: str, suffix: str) -> LabelKind | None:
    """Return the kind of label, or None if `stem` is in an unrelated word or names a property."""
    if not _PROPERTY_WORDS.isdisjoint(map(str.lower, _NAME_WORD.findall(suffix))):
        return None
    if suffix[:3].isdigit() and len(suffix) > 2:  # "password123" is a value.
        return None
    if stem["password"]:
        return "password"
    word, previous = stem[0], before[-1:]
    next_word = _match_text(_NEXT_WORD, stem.string, stem.end()).strip().lower()
    if next_word in _PROPERTY_WORDS or (stem["token"] and _CURSOR_TOKEN_PREFIX.search(before)):
        return None
    continues_word = suffix[:1].islower() or (suffix[:1].isupper() and word.isupper())
    if word.isascii() and continues_word and not re.match(r"(?i)s(?![a-z])", suffix):
        return None
    if stem["key"]:
        return "token" if suffix else "key"
    if stem["token"]:
        return "key" if not suffix and _CREDENTIAL_TOKEN_PREFIX.search(before) else "token"
    is_camel_case = previous.islower() and word[0].isupper()
    if previous.isascii() and previous.isalpha() and not is_camel_case:
        is_compound = not suffix and _ABBREVIATED_COMPOUND.search(before + word)
        return "password" if is_compound else None
    if previous == "!":  # An excluded cipher, such as !PSK.
        return None
    if stem["hint"] or (word == "PASS" and previous == " "):  # The latter is a test result.
        return "hint"
    is_verb = word.lower() in ("pass", "pin") and not (is_camel_case or previous in ("_", ".", "-"))
    return "token" if (is_verb and word != "PIN") or suffix else "password"


def _match_text(pattern: re.Pattern[str], text: str, position: int) -> str:
    match = pattern.match(text, position)
    return match[0] if match else ""
