"""Finds credentials that their format identifies, without a label."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence

from gatekeeper.text.credentials.values import Span

_BASE64 = r"[A-Za-z0-9+/=]"
_KEY_MARKER_SUFFIX = r"[A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_PUBLIC_BLOCK = re.compile(r"BEGIN [A-Z ]{0,9}?(?:CERTIFICATE|PUBLIC KEY)-----[A-Za-z\d+/=.\\\s]++")
_TOKEN_KEYWORDS = """sk- k_live_ k_test_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xox xapp- AIza
    hf_ npm_ pypi- gsk_ whsec_ ya29. SG. hvs. AKIA ASIA eyJ :AA""".split()  # noqa: SIM905


class _Format:
    """A credential that its format alone identifies.

    Args:
        pattern: A regular expression whose group 1 is the secret.
        keywords: Every match contains one of these. Text without them is not searched.
        min_word_chars: Every match has a run of this many characters other than whitespace.
    """

    def __init__(
        self, pattern: str, keywords: Sequence[str] = ("",), min_word_chars: int = 0
    ) -> None:
        self.pattern = re.compile(pattern)
        self.keywords, self.min_word_chars = keywords, min_word_chars


_CREDENTIAL_FORMATS = [
    _Format(
        r"(?<![\w-])((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-"
        r"|AIza|hf_|npm_|pypi-|gsk_|whsec_|ya29\.|SG\.|hvs\.)(?=[\w-]{0,60}[A-Z\d])"
        r"[\w-]{16,}+(?:\.[\w-]{16,}+)*+"
        r"|A[KS]IA[A-Z\d]{16}\b|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+|\d{8,10}:AA[\w-]{30,}+)",
        _TOKEN_KEYWORDS,
    ),
    _Format(
        r"hooks\.slack\.com/services/([\w/]{20,})",
        ["hooks.slack.com"],
    ),
    _Format(
        r"(\$(?:[145689]|2[abxy]|y|apr1|sha\d{1,3})\$[^\s\"';:]{6,})",  # crypt, Cisco and Juniper
        ["$"],
    ),
    _Format(
        r"(%[\^@$+#]%[#@$]\S{8,})",  # Huawei
        ["%"],
    ),
    _Format(
        r"://[^\s/:@]{0,200}+:(?!\d+[?#])([^\s/]{1,500})@",
        ["@"],
    ),
    # Command options whose names are not labels.
    _Format(
        r"\b(?:mysql|mariadb)\w{0,9} [^\n|;]{0,200}?(?<= )-p[\"']?([^\s\"'`]{1,500})",
        ["mysql", "mariadb"],
    ),
    _Format(
        r"\b(?:(?:sshpass|login|mongo\w{0,9}) [^\n|;]{0,200}?(?<= )-p"
        r"|redis-cli [^\n|;]{0,200}?(?<= )-a"
        r"|(?:sqlcmd|ipmitool) [^\n|;]{0,200}?(?<= )-P|ldap\w{1,9} [^\n|;]{0,200}?(?<= )-w)"
        r" [\"']?([^\s\"'`]{1,500})",
        [" -p ", " -a ", " -P ", " -w "],
    ),
    _Format(
        r" (?:-[uU]|--(?:proxy-)?user)[ =][\"']?[A-Za-z][\w.@-]{0,80}+[:%](?!//)([^\s\"'`]{4,500})",
        [" -u", " -U", "-user"],
    ),
    _Format(
        r"\b(?:(?:un)?zip [^\n|;]{0,200}?(?<= )-P |(?:7z[ar]?|(?:un)?rar) [^\n|;]{0,200}?(?<= )-p)"
        r"[\"']?([^\s\"'`]{4,500})",
        [" -P ", " -p"],
    ),
    _Format(
        r"\bnet user [\w.-]{1,60}+ [\"']?(?=\S{0,60}\d)([^\s\"'`/]{4,500})",
        ["net user "],
    ),
    _Format(
        r"\becho [\"']?\w{1,60}+:([^\s\"']{1,500}+)[\"']? ?\| ?(?:sudo )?chpasswd",
        ["chpasswd"],
    ),
    _Format(
        r"(?m)^[\w.*-]{1,200}+:(?:\d{4,5}|\*):[A-Za-z*][\w-]{0,60}+:[A-Za-z*][\w.@-]{0,60}+"
        r":([^\s:]{1,500}+)\r?$",  # .pgpass
        [":"],
    ),
    # Connection strings without a scheme: Oracle and Go's MySQL driver.
    _Format(
        r"\b(?:sqlplus|expdp|impdp|thin:)[ \"']{0,2}\w{1,60}+/([^\s\"']{1,500})@",
        ["sqlplus", "expdp", "impdp", "thin:"],
    ),
    _Format(
        r"\w:([^\s:\"']{1,200})@(?:tcp|unix)\(",
        ["@tcp(", "@unix("],
    ),
    _Format(
        r"(?:Bearer\s{1,9}(?=[\w.~+/-]{0,60}\d)|[Aa]uthorization\W{1,4}(?:Basic|Bearer|Token) )"
        r"([\w.~+/=-]{8,})",
        ["Bearer", "uthorization"],
    ),
    _Format(
        rf"BEGIN {_KEY_MARKER_SUFFIX}(?:\s|\\n)*+"
        rf"((?:(?:\s|\\[rn])*+(?:[A-Z][\w-]{{1,20}}+: [^\n]{{1,80}}|{_BASE64}{{16,}}+"
        rf"|{_BASE64}++(?=(?:\s|\\[rn])*+(?:-|={_BASE64}|\Z))))++)",
        ["PRIVATE KEY"],
    ),
    # A chunk may begin inside a key block, far from its first line.
    _Format(
        rf"(?m)^[ \t]*+((?:(?=\S{{0,63}}[a-z])(?=\S{{0,63}}[G-Z])(?=\S{{0,63}}\d)"
        rf"{_BASE64}{{64,76}}+[ \t\r]*+(?:\n[ \t]*+|\Z))++(?:{_BASE64}++$)?)",
        min_word_chars=64,
    ),
    _Format(
        rf"(?<!{_BASE64})({_BASE64}*+(?:(?:\\n| )(?=\S{{0,63}}[G-Z])(?=\S{{0,63}}[a-z])"
        rf"{_BASE64}{{64}}(?!{_BASE64})){{2,}}+(?:(?:\\n| ){_BASE64}++)?)",
        min_word_chars=64,
    ),
    # Any part of a key whose line breaks are escaped, as in JSON.
    _Format(
        rf"(?<!{_BASE64})(?={_BASE64}{{0,76}}+\\n)"
        rf"(?=[^\s\"]{{0,140}}\d)(?=[^\s\"]{{0,140}}[G-Z])(?=[^\s\"]{{0,140}}[a-mo-z])"
        rf"(?=(?:{_BASE64}{{0,76}}+\\n)?{_BASE64}{{40,76}}+(?!{_BASE64}))"
        rf"({_BASE64}*+(?:\\n{_BASE64}*+)++)",
        ["\\n"],
    ),
    _Format(
        rf"(?m)^[ \t]*+((?:{_BASE64}++(?:\\n| )?){{1,3}}+)\s{{0,80}}+"
        rf"-{{4,5}} ?END {_KEY_MARKER_SUFFIX}",
        ["PRIVATE KEY"],
    ),
]


def find_known_formats(text: str) -> Iterator[Span]:
    """Yield the spans of provider tokens, password hashes, private keys and URL passwords."""
    public_blocks = [match.span() for match in _PUBLIC_BLOCK.finditer(text)]
    max_word_chars = max(map(len, text.split()), default=0)
    for item in _CREDENTIAL_FORMATS:
        if max_word_chars < item.min_word_chars or not any(map(text.__contains__, item.keywords)):
            continue
        for match in item.pattern.finditer(text):
            index = bisect(public_blocks, match.span(1))
            if not index or public_blocks[index - 1][1] < match.end(1):
                yield match.span(1)
