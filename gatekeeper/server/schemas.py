"""Request and response schemas. No request field can name a file path, a URL or a model.

The response schemas only describe the API in the OpenAPI document. Most are derived from the result
dataclasses, so that the two cannot diverge.
"""

import dataclasses
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeVar, cast

from fastapi.exceptions import RequestValidationError
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    Json,
    SkipValidation,
    ValidationError,
    create_model,
    model_validator,
)

from gatekeeper.chunking.document import MetadataValue
from gatekeeper.compression.result import Compressed
from gatekeeper.results import Answer, Context
from gatekeeper.settings import AnswerOptions

_PositiveInt = Annotated[int, Field(ge=1, lt=2**63, strict=True)]
_ItemT = TypeVar("_ItemT")
# Without a long invalid list would produce one error for each item.
_List = Annotated[list[_ItemT], Field(fail_fast=True)]
# `Document` validates the values, with an error that names the invalid one.
_Metadata = dict[str, SkipValidation[MetadataValue]]
_SchemaT = TypeVar("_SchemaT", bound=BaseModel)


class _RetrievalOptions(BaseModel):
    budget: _PositiveInt | None = Field(None, description="Maximum tokens of evidence.")
    source: str | None = Field(None, description="A document id, or a glob.")
    where: dict[str, Any] | None = Field(
        None,
        description="For each metadata name: a value, a list of allowed values, or an object with "
        "the operators eq, ne, gt, gte, lt and lte.",
        examples=[{"year": {"gte": 2025}, "tags": "bgp"}],
    )


class _InstructionOptions(BaseModel):
    system_prompt: str | None = Field(None, description="Replaces the server's `system_prompt`.")
    answer_language: str | None = Field(None, examples=["German"])

    def get_answer_options(self) -> AnswerOptions:
        """Return the fields that override a setting. `Settings` validates their ranges."""
        names = AnswerOptions.__annotations__
        return cast(AnswerOptions, {name: value for name, value in self if name in names})


class _SamplingOptions(_InstructionOptions):
    answer_tokens: _PositiveInt | None = Field(
        None,
        validation_alias=AliasChoices("answer_tokens", "max_completion_tokens", "max_tokens"),
        description="Maximum output tokens. Also accepted as `max_tokens`.",
    )
    temperature: float | None = Field(None, strict=True, description="From 0 to 2.")
    top_p: float | None = Field(None, strict=True, description="From 0 to 1.")
    seed: int | None = Field(None, strict=True)
    stop: Annotated[_List[str], Field(max_length=100)] | str | None = None
    presence_penalty: float | None = Field(None, strict=True, description="From -2 to 2.")
    frequency_penalty: float | None = Field(None, strict=True, description="From -2 to 2.")
    reasoning_effort: str | None = None


class _QuestionFields(_InstructionOptions):
    question: str = Field(examples=["Which firmware fixes BGP flaps?"])
    history: _List[dict[str, Any]] | None = Field(None, description="Earlier chat messages.")


# Unknown fields are rejected, since ignoring a misspelled filter would widen the search.
class ContextRequest(_RetrievalOptions, _QuestionFields, extra="forbid"):
    """The body of `POST /v1/context`."""


class AskRequest(ContextRequest, _SamplingOptions):
    """The body of `POST /v1/ask`."""

    stream: bool = Field(
        False, description="Send the events context, text and citation, then answer or error."
    )
    explain: bool = Field(False, description="Add the candidates and the prompt to the answer.")
    html: bool = Field(False, description="Add the answer as sanitised HTML.")


class IndexChatRequest(_RetrievalOptions, _SamplingOptions):
    """The fields that the `gatekeeper` model reads from a chat completion request."""

    messages: _List[dict[str, Any]]
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _reject_misspelled_fields(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Reject only near misses of a retrieval option, since clients send many other fields."""
        for name in fields.keys() - cls.model_fields.keys():
            for match in get_close_matches(name.lower(), _RetrievalOptions.model_fields, 1, 0.8):
                raise ValueError(f"there is no field {name!r}; did you mean {match}")
        return fields

    @model_validator(mode="before")
    @classmethod
    def _drop_unset_options(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Drop the values with which chat clients ask for no token limit or no stop sequence."""
        names = ("max_completion_tokens", "max_tokens", "stop")
        unset_names = {name for name in names if fields.get(name) in (None, 0, -1, "", [""])}
        return {name: value for name, value in fields.items() if name not in unset_names}


class CompressRequest(BaseModel, extra="forbid"):
    """The body of `POST /v1/compress`."""

    messages: _List[dict[str, Any]] | str = Field(description="Chat messages, or one text.")
    query: str | None = None
    budget: _PositiveInt | None = None
    profile: str | None = None
    max_level: int | None = None
    dry_run: bool = False


class RerankRequest(BaseModel):
    """A rerank request in Cohere's format. Its other fields, such as `model`, are ignored."""

    query: str
    documents: _List[str | dict[str, Any]]
    top_n: _PositiveInt | None = None
    rank_fields: Annotated[_List[str], Field(max_length=100)] | None = Field(
        None, description="The fields to score in documents that are objects. Default: `text`."
    )
    return_documents: bool | None = None


class DocumentInput(BaseModel, extra="forbid"):
    """A text document to index."""

    id: str
    text: str
    title: str = ""
    metadata: _Metadata = {}


class PassageInput(BaseModel, extra="forbid"):
    """A passage from any retriever."""

    id: str | None = Field(None, description="The result's `source`. Default: `passage N`.")
    text: str
    title: str = ""
    metadata: _Metadata = {}


class GateRequest(_QuestionFields, extra="forbid"):
    """The body of `POST /v1/gate`."""

    passages: _List[
        Annotated[
            PassageInput,
            BeforeValidator(
                lambda passage: {"text": passage} if isinstance(passage, str) else passage,
                json_schema_input_type=str | PassageInput,
            ),
        ]
    ]
    budget: _PositiveInt | None = Field(None, description="Maximum tokens of evidence.")


class AddDocumentsRequest(BaseModel, extra="forbid"):
    """The body of `POST /v1/documents`."""

    documents: _List[DocumentInput] = Field(min_length=1)


class UploadOptions(BaseModel, extra="forbid"):
    """The query parameters of `PUT /v1/documents/{id}`."""

    metadata: Json[_Metadata]
    embed: Literal["new", "later"] = "new"


class ListOptions(BaseModel):
    """The filter of `GET /v1/documents`."""

    where: Json[dict[str, Any]]


def validate_request(schema: type[_SchemaT], fields: object) -> _SchemaT:
    """Validate request data that FastAPI does not parse itself.

    Args:
        schema: The model to validate against.
        fields: The parsed body or query parameters.

    Returns:
        An instance of `schema`.

    Raises:
        RequestValidationError: `fields` does not match `schema`.
    """
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise RequestValidationError(
            [{**detail, "loc": ("body", *detail["loc"])} for detail in error.errors()]
        ) from None


def _derive_fields(
    result_type: Any, *, exclude: tuple[str, ...] = (), optional: tuple[str, ...] = ()
) -> Any:
    """Convert the fields of the dataclass `result_type` to arguments for `create_model`."""
    return {
        field.name: (field.type, None if field.name in optional else ...)
        for field in dataclasses.fields(result_type)
        if field.name not in exclude
    }


class _SavingsFields(BaseModel):
    tokens_before: int
    tokens_saved: int
    dollars_saved: float
    priced_as: str


ContextResponse = create_model(
    "ContextResponse", __base__=_SavingsFields, **_derive_fields(Context)
)
AskResponse = create_model(
    "AskResponse",
    __base__=_SavingsFields,
    answer=str,
    html=(str, ""),
    **_derive_fields(Context, optional=("candidates", "messages", "text"))
    | _derive_fields(Answer, exclude=("text", "context")),
)
CompressResponse = create_model(
    "CompressResponse", saving=float, **_derive_fields(Compressed, exclude=("originals",))
)


class RerankResult(BaseModel):
    """The score of the document at `index` in the request."""

    index: int
    relevance_score: float
    facts: list[str]
    document: dict[str, Any] | None = None


class RerankResponse(BaseModel):
    """The rerank results, highest score first."""

    id: str
    results: list[RerankResult]


class ErrorDetail(BaseModel):
    """An error's message, and the lowercase name of its HTTP status as `type`."""

    message: str
    type: str


class ErrorResponse(BaseModel):
    """The body of every error that this server produces."""

    error: ErrorDetail
