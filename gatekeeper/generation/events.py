"""The events of a streamed answer. Each has a `type`, which is also its server-sent event name."""

from dataclasses import dataclass
from typing import Literal

from gatekeeper.results import Answer, Citation, Context


@dataclass(frozen=True)
class ContextEvent:
    """The first event: the evidence and the prompt, before the answer model is called."""

    context: Context
    type: Literal["context"] = "context"


@dataclass(frozen=True)
class TextEvent:
    """The next delta of the answer's text."""

    text: str
    type: Literal["text"] = "text"


@dataclass(frozen=True)
class CitationEvent:
    """A new citation, which follows the text event that completes its marker."""

    citation: Citation
    type: Literal["citation"] = "citation"


@dataclass(frozen=True)
class AnswerEvent:
    """The last event: the complete answer."""

    answer: Answer
    type: Literal["answer"] = "answer"


StreamEvent = ContextEvent | TextEvent | CitationEvent | AnswerEvent
