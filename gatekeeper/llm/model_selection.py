"""Selects a model from a server's model list when the settings name none."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from threading import Lock
from typing import Annotated

import orjson
from pydantic import BaseModel, Field

from gatekeeper.errors import ModelError
from gatekeeper.llm.blocking import BlockingRunner
from gatekeeper.llm.endpoint import Endpoint
from gatekeeper.llm.errors import REQUEST_ERRORS, build_model_error
from gatekeeper.llm.reply import InvalidReplyError
from gatekeeper.llm.transport import create_http_client, open_response

_MAX_MODELS_IN_ERROR = 8


class ListedModel(BaseModel):
    """An entry of `/v1/models`. A retired model may stay listed."""

    id: str
    shutdown_date: Annotated[datetime | object, Field(union_mode="left_to_right")] = None

    @property
    def is_retired(self) -> bool:
        """Whether `shutdown_date` is a valid date that is not in the future."""
        return (
            isinstance(self.shutdown_date, datetime)
            and self.shutdown_date.date() <= datetime.now(UTC).date()
        )


class ModelList(BaseModel):
    """The body of `/v1/models`."""

    data: list[ListedModel] | None


def fetch_models(endpoint: Endpoint, timeout: float) -> list[ListedModel]:
    """Return the models that `endpoint` lists, with a read timeout of `timeout` seconds.

    Raises:
        ModelError: The request fails, or the reply is not a model list.
    """

    async def send_request() -> list[ListedModel]:
        async with (
            create_http_client(endpoint, timeout=timeout) as http_client,
            open_response(http_client, "GET", "models") as response,
        ):
            await response.aread()
        try:
            return ModelList.model_validate(orjson.loads(response.content)).data or []
        except ValueError:
            raise InvalidReplyError("sent no list of models") from None

    try:
        return BlockingRunner().run_coroutine(send_request())
    except REQUEST_ERRORS as error:
        raise build_model_error(error, endpoint, timeout=timeout) from None


class ModelSelector:
    """Provides the model name for one server. It is thread-safe.

    Args:
        endpoint: The server, whose role has the preferred models.
        named_model: The model that the user named, which is never replaced; or None.
        fetch_models: Returns the server's model list. It is called until it succeeds once.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        named_model: str | None,
        fetch_models: Callable[[], list[ListedModel]],
    ) -> None:
        self.named_model = named_model
        self._endpoint = endpoint
        self._fetch_models = fetch_models
        self._models: list[ListedModel] = []
        self._lock = Lock()

    def select_model(self) -> str:
        """Return the named model, or else the first preferred or the only available model.

        Raises:
            ModelError: The list cannot be fetched, is empty, or has no unambiguous choice.
        """
        if self.named_model:
            return self.named_model
        if not self._models:
            with self._lock:
                if not self._models:
                    models = self._fetch_models()
                    self._choose_model(models)  # A list without a valid choice is not kept.
                    self._models = models
        return self._choose_model(self._models)

    def replace_missing_model(self, missing_model: str) -> str | None:
        """Exclude `missing_model` and return the next choice; return None if there is none."""
        if self.named_model:
            return None
        with self._lock, suppress(ModelError):
            remaining_models = [model for model in self._models if model.id != missing_model]
            name = self._choose_model(remaining_models)
            self._models = remaining_models
            return name
        return None

    def _choose_model(self, models: list[ListedModel]) -> str:
        endpoint = self._endpoint
        names = [model.id for model in models if not model.is_retired]
        for name in endpoint.role.preferred_models:
            if name in names:
                return name
        if len(names) == 1:
            return names[0]
        if not names:
            condition = " before its shutdown date" if models else ""
            raise ModelError(f"The {endpoint} has no model{condition}. Load one on that server.")
        name_list = ", ".join(names[:_MAX_MODELS_IN_ERROR])
        if len(names) > _MAX_MODELS_IN_ERROR:
            name_list += ", …"
        raise ModelError(
            f"The {endpoint} has {len(names)} models ({name_list}). "
            f"Choose one with {endpoint.role.model_option}."
        )
