"""Resolves the URL and credentials of each model server from the settings and the environment."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

from gatekeeper.errors import InputError
from gatekeeper.settings import Settings

CONNECT_TIMEOUT_SECONDS = 10.0
_OPENAI_URL = "https://api.openai.com/v1"
_OPENAI_ORIGIN = re.compile(r"https://(\w+\.)?api\.openai\.com(:443)?(/|$)", re.IGNORECASE)


@dataclass(frozen=True)
class ServerRole:
    """The purpose of a model server, with the settings that configure it.

    Attributes:
        name: How error messages refer to the server.
        url_setting: Name of the `Settings` field with the base URL.
        model_setting: Name of the field with the model name.
        key_setting: Name of the field with the API key.
        timeout_setting: Name of the field with the read timeout.
        timeout_hint: The fix that a timeout error suggests.
        context_overflow_hint: The fix to suggest when a prompt exceeds the context window.
        preferred_models: Models to select, in order, when the settings name none.
        model_kind: How error messages refer to the kind of model that the server must run.
        may_use_openai_account: Whether the `OPENAI_*` variables apply if the URL is OpenAI's or
            `OPENAI_BASE_URL`.
    """

    name: str
    url_setting: str
    model_setting: str
    key_setting: str
    timeout_setting: str
    timeout_hint: str
    context_overflow_hint: str
    preferred_models: tuple[str, ...] = ()
    model_kind: str = "a chat model"
    may_use_openai_account: bool = False

    @property
    def url_option(self) -> str:
        """The command-line flag for the base URL."""
        return f"--{self.url_setting.replace('_', '-')}"

    @property
    def model_option(self) -> str:
        """The command-line flag for the model name."""
        return f"--{self.model_setting.replace('_', '-')}"

    @property
    def key_variable(self) -> str:
        """The environment variable for the API key."""
        return f"GATEKEEPER_{self.key_setting.upper()}"


ANSWER_ROLE = ServerRole(
    name="answer model",
    url_setting="base_url",
    model_setting="model",
    key_setting="api_key",
    timeout_setting="answer_timeout",
    timeout_hint="Raise --answer-timeout.",
    context_overflow_hint="Lower --budget, or give the server a longer context.",
    preferred_models=("gpt-4o", "gpt-6-luna"),
)
SCORER_ROLE = ServerRole(
    name="scorer",
    url_setting="scorer_url",
    model_setting="scorer_model",
    key_setting="scorer_api_key",
    timeout_setting="scorer_timeout",
    timeout_hint="Raise --scorer-timeout or lower --scorer-concurrency.",
    context_overflow_hint="Shorten the question, or give the server a longer context.",
)
EMBEDDER_ROLE = ServerRole(
    name="embedder",
    url_setting="embedder_url",
    model_setting="embedder_model",
    key_setting="embedder_api_key",
    timeout_setting="embedder_timeout",
    timeout_hint="Raise --embedder-timeout, or lower --embedder-batch-size.",
    context_overflow_hint="Give the server a longer context.",
    model_kind="an embedding model",
    may_use_openai_account=True,
)
RERANKER_ROLE = ServerRole(
    name="reranker",
    url_setting="reranker_url",
    model_setting="reranker_model",
    key_setting="reranker_api_key",
    timeout_setting="reranker_timeout",
    timeout_hint="Raise --reranker-timeout, or lower --candidates.",
    context_overflow_hint="Shorten the question, or give the server a longer context.",
    model_kind="a rerank model",
)
REWRITER_ROLE = ServerRole(
    name="rewriter",
    url_setting="rewriter_url",
    model_setting="rewriter_model",
    key_setting="rewriter_api_key",
    timeout_setting="rewriter_timeout",
    timeout_hint="Raise --rewriter-timeout or lower --rewriter-concurrency.",
    context_overflow_hint="Shorten the question, or give the server a longer context.",
)


class Endpoint:
    """A validated server URL and the credentials that may be sent to it.

    The attributes `url` and `host` contain no credentials, so they are safe to display.

    Args:
        url: The base URL. It may contain a user name, a password and query parameters.
        role: The purpose of the server.
        key: The API key, if any.
        uses_openai_account: Whether the `OPENAI_*` environment variables may be sent to the server.

    Raises:
        InputError: `url` is not a valid HTTP(S) URL, or the key is not printable ASCII.
    """

    def __init__(
        self,
        url: str,
        role: ServerRole,
        *,
        key: str | None = None,
        uses_openai_account: bool = False,
    ) -> None:
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        # An "@" after the host ends a password that contains an unescaped "/", "?" or "#".
        if not is_valid or re.search(r"[\s\x00-\x1f]", url.strip()) or "@" in "".join(parts[2:]):
            # The message omits the URL, which may contain a password.
            raise InputError(
                f"The {role.name}'s address is not a valid URL. "
                f"Set {role.url_option} to a URL such as http://127.0.0.1:8000/v1."
            )
        self.role = role
        self.uses_openai_account = uses_openai_account
        self.key_variable = role.key_variable
        if uses_openai_account and not key:
            self.key_variable, key = "OPENAI_API_KEY", os.environ.get("OPENAI_API_KEY")
        self.key = (key or "").strip()
        if not re.fullmatch(r"[ -~]*", self.key):
            raise InputError(f"{self.key_variable} must contain only printable ASCII characters.")
        self.host = parts.netloc.rpartition("@")[2]
        self.url = f"{parts.scheme}://{self.host}{parts.path.rstrip('/')}"
        self.query = dict(parse_qsl(parts.query))
        self.is_openai = bool(_OPENAI_ORIGIN.match(self.url))
        self.is_loopback = is_loopback(parts.hostname or "")
        password = unquote(parts.password or "")
        user_info = f"{unquote(parts.username or '')}:{password}"
        self.basic_auth = b64encode(user_info.encode()).decode() if "@" in parts.netloc else ""
        self._secrets = (self.key, self.basic_auth, password, *self.query.values())

    def __str__(self) -> str:
        return f"{self.role.name} at {self.host}"

    def redact(self, text: str) -> str:
        """Return `text` without this endpoint's credentials, which servers echo in their errors."""
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            # A very short secret, such as a placeholder key, also occurs inside ordinary words.
            boundary = r"\b" if len(secret) < 4 else ""
            text = re.sub(boundary + re.escape(secret) + boundary, "***", text)
        return text


def is_loopback(hostname: str) -> bool:
    """Return whether `hostname` is `localhost` or a loopback IP address."""
    return bool(re.fullmatch(r"localhost|::1|127(\.[0-9]{1,3}){1,3}", hostname))


def resolve_endpoint(role: ServerRole, settings: Settings) -> Endpoint:
    """Return the endpoint that `settings` configures for `role`.

    Raises:
        InputError: No server is configured for `role`, or its URL or key is invalid.
    """
    if role is ANSWER_ROLE:
        if endpoint := resolve_answer_endpoint(settings):
            return endpoint
    elif url := getattr(settings, role.url_setting):
        key = getattr(settings, role.key_setting)
        uses_account = role.may_use_openai_account and _is_openai_account_url(url)
        return Endpoint(url, role, key=key, uses_openai_account=uses_account)
    raise InputError(f"The {role.name} needs a server. Set {role.url_option}.")


def resolve_answer_endpoint(settings: Settings) -> Endpoint | None:
    """Return the answer model's endpoint, from `settings` or the `OPENAI_*` variables.

    Returns:
        The endpoint, or None when neither a key nor a URL is configured.

    Raises:
        InputError: The URL or the key is invalid.
    """
    sdk_url = os.environ.get("OPENAI_BASE_URL", "").strip()
    if url := settings.base_url:
        uses_account = _is_openai_account_url(url)
        return Endpoint(url, ANSWER_ROLE, key=settings.api_key, uses_openai_account=uses_account)
    url = sdk_url or _OPENAI_URL
    if os.environ.get("OPENAI_API_KEY", "").strip():
        # When OPENAI_API_KEY is set too, `settings.api_key` belongs to a different server.
        return Endpoint(url, ANSWER_ROLE, uses_openai_account=True)
    if sdk_url or settings.api_key:
        return Endpoint(url, ANSWER_ROLE, key=settings.api_key, uses_openai_account=True)
    return None


def _is_openai_account_url(url: str) -> bool:
    """Return whether `url` is OpenAI's, or the one to which its SDK sends `OPENAI_API_KEY`."""
    sdk_url = os.environ.get("OPENAI_BASE_URL", "").strip()
    return url.rstrip("/") == sdk_url.rstrip("/") or bool(_OPENAI_ORIGIN.match(url))


def should_mask_context(settings: Settings) -> bool:
    """Return whether credentials must be masked in a context built with `settings`.

    The caller may send a context to any host, so masking applies unless `settings.mask` is false
    or the answer model is on a loopback address.
    """
    try:
        endpoint = resolve_answer_endpoint(settings)
    except InputError:  # Reported later, when an answer is requested.
        endpoint = None
    return settings.mask and not (endpoint and endpoint.is_loopback)
