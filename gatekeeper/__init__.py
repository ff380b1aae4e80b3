"""Select the evidence and compress the messages that go into a language model's prompt."""

from importlib import import_module
from typing import TYPE_CHECKING

from gatekeeper.version import __version__ as __version__

if TYPE_CHECKING:
    from gatekeeper.api import Gatekeeper as Gatekeeper
    from gatekeeper.chunking.document import Document as Document
    from gatekeeper.chunking.document import Upload as Upload
    from gatekeeper.compression.compressor import acompress as acompress
    from gatekeeper.compression.compressor import compress as compress
    from gatekeeper.compression.decompression import decompress as decompress
    from gatekeeper.compression.fetch_tool import build_fetch_tool as build_fetch_tool
    from gatekeeper.compression.fetch_tool import run_fetch_call as run_fetch_call
    from gatekeeper.compression.result import Compressed as Compressed
    from gatekeeper.errors import GatekeeperError as GatekeeperError
    from gatekeeper.generation.events import AnswerEvent as AnswerEvent
    from gatekeeper.generation.events import CitationEvent as CitationEvent
    from gatekeeper.generation.events import ContextEvent as ContextEvent
    from gatekeeper.generation.events import StreamEvent as StreamEvent
    from gatekeeper.generation.events import TextEvent as TextEvent
    from gatekeeper.in_memory import agate as agate
    from gatekeeper.in_memory import arerank as arerank
    from gatekeeper.in_memory import gate as gate
    from gatekeeper.in_memory import rerank as rerank
    from gatekeeper.llm.external_embedder import TextEmbedder as TextEmbedder
    from gatekeeper.results import Answer as Answer
    from gatekeeper.results import Citation as Citation
    from gatekeeper.results import ComputedValue as ComputedValue
    from gatekeeper.results import Context as Context
    from gatekeeper.results import Passage as Passage
    from gatekeeper.results import Ranked as Ranked
    from gatekeeper.retrieval.reading.result import DocumentSlice as DocumentSlice
    from gatekeeper.scoring.reranker import Reranker as Reranker
    from gatekeeper.settings import Settings as Settings
else:
    # Exports are imported on first access, which keeps `gatekeeper --help` fast.
    _EXPORT_MODULES = {
        "Answer": "results",
        "AnswerEvent": "generation.events",
        "Citation": "results",
        "CitationEvent": "generation.events",
        "Compressed": "compression.result",
        "ComputedValue": "results",
        "Context": "results",
        "ContextEvent": "generation.events",
        "Document": "chunking.document",
        "DocumentSlice": "retrieval.reading.result",
        "Gatekeeper": "api",
        "GatekeeperError": "errors",
        "Passage": "results",
        "Ranked": "results",
        "Reranker": "scoring.reranker",
        "Settings": "settings",
        "StreamEvent": "generation.events",
        "TextEvent": "generation.events",
        "TextEmbedder": "llm.external_embedder",
        "Upload": "chunking.document",
        "acompress": "compression.compressor",
        "agate": "in_memory",
        "arerank": "in_memory",
        "build_fetch_tool": "compression.fetch_tool",
        "compress": "compression.compressor",
        "decompress": "compression.decompression",
        "gate": "in_memory",
        "rerank": "in_memory",
        "run_fetch_call": "compression.fetch_tool",
    }
    __all__ = list(_EXPORT_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _EXPORT_MODULES:
            raise AttributeError(f"module 'gatekeeper' has no attribute {name!r}")
        return getattr(import_module(f"gatekeeper.{_EXPORT_MODULES[name]}"), name)
