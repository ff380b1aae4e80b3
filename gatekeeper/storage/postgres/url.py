"""Parse a PostgreSQL URL into a connection string and a form that is safe to display."""

import os
import re

from psycopg import Error
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from gatekeeper.errors import InputError

_HOST = r"(?:\[[^]@/?]*\]|[^:@/?,]*)(?::\d*)?"
# Stricter than libpq, which would parse the rest of an unescaped password as the host name.
_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?://)(?:(?P<user>[^:@/?]*)(?::[^@/?]*)?@)?"
    rf"(?P<hosts_and_database>{_HOST}(?:,{_HOST})*(?:/[^@?]*)?)(?:\?[^@]*)?"
)
_CONNECT_TIMEOUT_SECONDS = 5
# Without these, an unreachable server blocks a query until the operating system's TCP timeout.
_KEEPALIVE_OPTIONS = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}


class PostgresUrl:
    """A validated `postgresql://` URL.

    Attributes:
        redacted: The URL without its password and query options.
        conninfo: The libpq connection string, with defaults. It contains the password.

    Raises:
        InputError: `url` is malformed. The message does not quote it.
    """

    def __init__(self, url: str) -> None:
        try:
            match, url_options = _URL.fullmatch(url), conninfo_to_dict(url)
        except (Error, UnicodeError):  # Do not chain it: its message quotes the password.
            match = None
        if not match:
            raise InputError(
                "The index URL must have the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
                "?OPTION=VALUE. Check its options, and percent-encode any @ / ? % & in a password."
            )
        user = f"{match['user']}@" if match["user"] else ""
        self.redacted = f"{match['scheme']}{user}{match['hosts_and_database']}"
        defaults = {
            **_KEEPALIVE_OPTIONS,
            "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", _CONNECT_TIMEOUT_SECONDS),
            "application_name": "gatekeeper",
        }
        self.conninfo = make_conninfo("", **{**defaults, **url_options, "client_encoding": "UTF8"})
