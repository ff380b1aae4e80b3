"""Classifies a value as a literal, code, a placeholder or a word, regardless of its label."""

import re

Span = tuple[int, int]

MAX_CONTEXT_CHARS = 300
QUOTED_STRING = r""""(?:[^"\\\n]|\\.){1,2000}+"|'[^'\n]{1,2000}+'"""
PROSE_WORDS = frozenset(
    """the an is are was were be has have can may must should will would to for of in on at by with
    and or not that which this it its you your if when as from command commands""".split()  # noqa: SIM905
)
NON_SECRET_WORDS = PROSE_WORDS | frozenset(
    """a true false yes no none null nil off required optional enabled disabled string str policy
    encryption recovery chain key-chain generate address hostname version min-length complexity
    expire aging history prompt config-key message-digest local aaa chap pap pre-share ms-chap-v2
    login port mode order cipher simple encrypted hmac-md5 md5 sha configuration no-export
    no-advertise internet members access privacy auth priv undefined any bytes int bool boolean
    number text value n/a unknown empty blank hidden redacted username""".split()  # noqa: SIM905
)
_PLACEHOLDER = re.compile(
    r"\$[{(].*|\$(?:[A-Z_]+\d?|[a-z_]+|[a-z]+(?:[A-Z][a-z]+)+|\d)\W*|%\(?\w+[%)]s?|#?\{\{.*"
    r"|(?:%[a-z][^\w%]{0,3})++|%\w|\*[a-z\\_-]+\*|\*{3}.*|`[a-z]+(?: .*)?"
    r"|#?\{[\w.]*\}|<[\w -]*>?|\[[a-z -]*\]?\W*|[\W_]*|[xX*.-]+|\d+:\d+"
    r"|(?i:your[ _-].*)|.*\[masked.*"
)
_CODE = re.compile(
    r"[&*!@$(]{0,2}[A-Za-z_]\w*+(?:(?:\??\.|->|::)[A-Za-z_]\w*+)*+"
    r"(?:\((?:[\"'{\[].*|[\w.=*, ]*+(?:[()\[].*)?)"
    r"|\[(?:[\"'].*|[\w:.+-]*+\]\W*|[+-]{0,2}[A-Za-z]*+,?|[:-]{0,2}\d)"
    r"|<[A-Za-z]++[>,\[].*)"
    r"|[&*!$]?[A-Za-z_]++\d?(?:(?:\??\.|->|::)[A-Za-z_]++\d?)++[!)]*|[(\[{]++(?:[\"'].*|[a-z_]*+)"
    r"|[a-z_]++=[a-z_]{2}.*|.{0,60}\)\.[a-z]\w++\(.*|\^\[.*"
    r"|(?:self|this)\.\w++|[a-z_.]++\)\[.*"
)
# Names that mix letters with digits or symbols: paths, URLs, addresses, options, quantities,
# versions, dates, cipher lists, standards, algorithms, decorators and hashtags.
_TECHNICAL_TERM = re.compile(
    r"(?:~|\.{1,2}|[A-Z]:)?[/\\][\w.-]+[/\\].*|(?:~|\.{1,2})/.*|\w+://.*|arn:.*|--?[a-z][a-z\d-]*"
    r"|[\w.+-]+@(?:[\w-]++\.)++[a-z]{2,}|[\w./-]+\.[a-z]{2,5}(?:[#:][\w-]+)?|\d+-?[a-z-]+|v?[\d.:/TZ+-]+"
    r"|[A-Z]+-\d+|[a-z]+(?:[/-][a-z]+)+-\d|&\w+;?|[a-z][a-z.-]*:\d{2,5}|[a-z]{1,3}\d(?:\\?-[a-z]+)+"
    r"|(?:[!+-]?[A-Za-z][\w+-]*+:){2,}+[!+-]?[\w+-]*+|(?:[\da-f]{2}:)++[\da-f]{2}"
    r"|(?i:(?:[a-z_]+\d*[_-])?(?:sha|md|aes|rsa|base|utf|x(?=\.?\d\d)|pkcs|pbkdf|oauth|argon|tls"
    r"|ssl|ip|rfc|iso|fips|wpa|u?int|float|snmp|http|ssh|sig|ed|zip|latin)[v#._-]?\d{1,5}"
    r"(?:id|[._-][\w.-]+|(?-i:[A-Z][a-z]{2,}+)++)?)|[@#][A-Za-z][a-z_.-]++"
)
_CHARACTER_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\w./:-]")
_WORD_RUN = re.compile(r"(?=[A-Za-z][a-z]?[a-z]?[aeiouy]|[AEIOUaeiou])[A-Za-z][a-z]{3,}|[A-Z]{5,}")
_MIXED_CHARACTERS = re.compile(r"(?=.*[^\W\d_])(?=.*(?:\d|[!@#$%^&*+?~]\w|\w[!@#$%^&])).{6,}")
_CAMEL_CASE_NAME = re.compile(r"(?:[A-Z][a-z]{2,}+){4}")
_MIN_RANDOM_CHARS = 8


def is_placeholder(value: str) -> bool:
    """Return whether `value` stands for a credential, like `${PASSWORD}` or `<token>`."""
    return _PLACEHOLDER.fullmatch(value) is not None


def is_code(value: str) -> bool:
    """Return whether the unquoted `value` is a call, a subscript or an attribute access."""
    return _CODE.fullmatch(value) is not None


def is_password_like(value: str) -> bool:
    """Return whether `value` mixes letters with digits or symbols and is not code or a term."""
    if " " in value or not (_MIXED_CHARACTERS.match(value) or _has_random_case(value)):
        return False
    return not (is_placeholder(value) or is_code(value) or _TECHNICAL_TERM.fullmatch(value))


def is_random(value: str) -> bool:
    """Return whether `value` is password-like and consists mostly of characters outside words."""
    if len(value) < _MIN_RANDOM_CHARS or not is_password_like(value):
        return False
    if _CAMEL_CASE_NAME.search(value):
        return False
    runs = _CHARACTER_RUN.findall(value)
    word_chars = sum(len(run) for run in runs if _WORD_RUN.fullmatch(run))
    return len(runs) >= 4 and 2 * word_chars <= len(value) and len(value) < 4 * len(runs)


def is_passphrase(value: str) -> bool:
    """Return whether `value` is a multi-word password, as opposed to a description of one."""
    words = value.lower().split()
    is_description = not NON_SECRET_WORDS.isdisjoint(words) or value.endswith((".", "。", ":"))
    return len(words) > 1 and not is_description


def get_line_before(text: str, position: int) -> str:
    """Return up to `MAX_CONTEXT_CHARS` characters of the line before `position`."""
    return text[max(0, position - MAX_CONTEXT_CHARS) : position].rpartition("\n")[2]


def get_line_after(text: str, position: int) -> str:
    """Return up to `MAX_CONTEXT_CHARS` characters of the line from `position`."""
    return text[position : position + MAX_CONTEXT_CHARS].partition("\n")[0].rstrip()


def _has_random_case(value: str) -> bool:
    """Return whether `value` is letters whose case changes more often than in camel case."""
    letters = re.sub("[_-]", "", value, count=2)
    if len(letters) < _MIN_RANDOM_CHARS or not (letters.isascii() and letters.isalpha()):
        return False
    return len(letters) < 2.8 * len(_CHARACTER_RUN.findall(letters))
