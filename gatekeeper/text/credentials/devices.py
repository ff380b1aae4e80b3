"""Finds credentials in network device commands, where a plain word follows a keyword."""

import re
from collections.abc import Iterator

from gatekeeper.text.credentials.prefiltering import find_prefixed_matches
from gatekeeper.text.credentials.values import (
    NON_SECRET_WORDS,
    PROSE_WORDS,
    QUOTED_STRING,
    Span,
    get_line_after,
    get_line_before,
    is_code,
    is_password_like,
)

_COMMAND_OPTION = (
    r"\d{1,3}|level|cipher|irreversible-cipher|simple|plain|plaintext|clear|encrypted|hash|hashed"
    r"|ascii|ascii-text|hex|hexadecimal|text|local|remote|read|write|md5|sha[\d-]{0,5}"
    r"|hmac-[\w-]{1,9}|aes[\d-]{0,4}|3?des\d{0,2}|key|key-string|key-id|password|pass-phrase|value"
    r"|type|authentication|accounting|authorization"
)
_VALUE_SEPARATOR = r"(?:[ \t]{1,40}+|[ \t\r]{0,40}+\n[ \t]{0,40}+)"
# A keyword of a network device command, its options, and the value that may be a credential.
_COMMAND = re.compile(
    r"(?<![\w/])(?:(?P<unambiguous>snmp-(?:server|agent) community|snmp community|r[ow]community6?"
    r"|(?:radius|tacacs|hwtacacs)-server (?:shared-)?key|isakmp key|key-string|wpa-psk"
    r"|pre-?shared-key|message-digest-key|(?:en|de)crypted-password"
    r"|snmp-server host \S{1,80}+(?: (?:vrf \S{1,40}+|traps|informs|version (?:1|2c?)))*+)"
    r"|(?P<password_keyword>passw(?:or)?d|passphrase|secret)"
    r"|key|psk|community|securityname|auth|priv|authentication(?:-mode)?|privacy-mode|cipher)"
    rf"(?P<options>(?: {{1,9}}(?:{_COMMAND_OPTION})"
    r"(?=[ \t]+[^\s#]|[ \t\r]*+\n(?<=[a-z057]\n)(?=\S++$))){0,6}+)"
    rf"(?=(?P<separator>{_VALUE_SEPARATOR})(?P<value>{QUOTED_STRING}|\S{{1,2000}}+))",
    re.MULTILINE,
)
# Every match of `_COMMAND` starts with one of these.
_COMMAND_PREFIXES = """snmp rocommunity rwcommunity radius tacacs hwtacacs isakmp key wpa-psk
    pre-shared preshared message-digest encrypted decrypted pass sec psk community auth priv
    cipher""".split()  # noqa: SIM905
# The start of a device configuration line, optionally after a shell prompt or log prefix.
_CONFIG_LINE = re.compile(
    r"(?:.{0,60}?[#>\]] ?|.{0,200}command: ?|\W*)(?:no |encrypted )?(?:username|user|local-user"
    r"|enable|super|neighbor|peer|set|ip|ipv6|ppp|ntp|crypto|standby|vrrp|ospf|isis|area|domain|key"
    r"|snmp|radius|tacacs|hwtacacs|server|client|authentication|privacy|shared|pre|simple|chap|pap"
    r"|security|tunnel|ikev1|ikev2|failover|vtp|auth|hello|lsp|machine|login)\b"
)


def find_in_device_commands(text: str) -> Iterator[Span]:
    """Match the argument of e.g. `password 7` or `snmp-server community`, except in prose."""
    for match in find_prefixed_matches(_COMMAND, _COMMAND_PREFIXES, text):
        start, end = _get_value_span(match)
        value = text[start:end]
        if (
            value.lower().strip(".,:?`") in NON_SECRET_WORDS
            or value[0] in "=|"
            or is_code(value)
            or value[-1] == ":"
        ):
            continue
        is_wrapped = "\n" in match["separator"]
        if match["unambiguous"]:
            is_secret = not (is_wrapped and _CONFIG_LINE.match(value)) and "version 3" not in (
                f"{value} {get_line_after(text, end).strip()}"
            )
        else:
            is_secret = (not is_wrapped or is_password_like(value)) and _is_config_command(
                match, value
            )
        if is_secret:
            yield start, end


def _is_config_command(match: re.Match[str], value: str) -> bool:
    """Return whether an ambiguous keyword such as `key` is part of a configuration command."""
    before, after = (
        get_line_before(match.string, match.start()),
        get_line_after(match.string, match.end("value")).strip(" \t;,"),
    )
    keyword, after = match[0].split()[0], after.partition("#")[0]
    if not PROSE_WORDS.isdisjoint(f"{before} {match[0]} {after}".split()) or after.endswith("."):
        return False
    if re.fullmatch(r"[a-z]+[.,]", value):
        return False
    if not match["password_keyword"] and re.fullmatch(r"\d{1,3}", value):
        return False  # A key ID, not a key.
    if keyword in ("community", "securityname", "auth", "priv"):
        return "snmp" in before or (keyword == "community" and not before.strip() and after == "{")
    if keyword == "cipher" or (keyword.startswith(("auth", "priv")) and not match["options"]):
        return bool(re.match(r"\s*(?:standby|vrrp|ip nhrp|peer|snmp-agent) ", before))
    if not before.strip():
        return after in ("", "encrypted") or after.startswith(("role ", "privilege ", "authent"))
    return bool(_CONFIG_LINE.match(before))


def _get_value_span(match: re.Match[str]) -> Span:
    """Return the span of the `value` group without its quotes or trailing `;` and `,`."""
    (start, end), value = match.span("value"), match["value"]
    if len(value) > 2 and value[0] in "\"'" and value[-1] == value[0]:
        return start + 1, end - 1
    return start, start + (len(value.rstrip(";,")) or 1)
