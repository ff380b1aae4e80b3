"""Finds a password that follows a user name in the arguments of a call that authenticates."""

import re
from collections.abc import Iterator
from itertools import pairwise

from gatekeeper.text.credentials.labels import is_credential_name
from gatekeeper.text.credentials.prefiltering import find_prefixed_matches
from gatekeeper.text.credentials.values import (
    NON_SECRET_WORDS,
    QUOTED_STRING,
    Span,
    is_password_like,
)

# A function, or a keyword argument that takes a tuple.
_CALL = re.compile(
    r"(?i)(?:(?P<authentication>log_?[io]n|sign_?in|auth(?!or(?!i))|credential)"
    r"|connect|bind|client|session)\w{0,30}+ ?=? ?\((?=(?P<arguments>[^()]{0,400}+))"
)
_CALL_PREFIXES = ("log", "sign", "auth", "credential", "connect", "bind", "client", "session")
_ARGUMENT = re.compile(rf"[bru@]?(?P<literal>{QUOTED_STRING})|[^\s,\"']++")
_USER_LITERAL = re.compile(r"[\"'][A-Za-z][\w.@\\=,-]{0,80}[\"']")
_USER_VARIABLE = re.compile(r"(?i)[\w.$>-]{0,40}?(?:user(?:_?name)?|login|email)")


def find_positional_arguments(text: str) -> Iterator[Span]:
    """Match the last argument of `ftp.login("ops", "X")` or `getConnection(url, "app", "X")`."""
    for call in find_prefixed_matches(_CALL, _CALL_PREFIXES, text):
        arguments = list(_ARGUMENT.finditer(text, *call.span("arguments")))
        for user, argument in pairwise(arguments):
            if not argument["literal"] or text[user.end() : argument.start()].strip() != ",":
                continue
            if not (_USER_LITERAL.fullmatch(user[0]) or _USER_VARIABLE.fullmatch(user[0])):
                continue
            value = argument["literal"][1:-1]
            is_word = " " not in value and value.lower() not in NON_SECRET_WORDS
            is_pair = call["authentication"] and len(arguments) == 2
            if is_password_like(value) or (is_pair and is_word and not is_credential_name(value)):
                yield argument.start("literal") + 1, argument.end() - 1
