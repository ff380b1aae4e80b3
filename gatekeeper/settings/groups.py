"""One frozen dataclass of settings for each pipeline stage.

After changing a setting, run scripts/generate_settings_reference.py to update the docs.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gatekeeper.errors import InputError
from gatekeeper.settings.schema import SettingGroup, define_secret, define_setting, define_url


@dataclass(frozen=True, kw_only=True)
class IndexSettings(SettingGroup):
    """The location of the index, and how files are read and chunked."""

    TITLE = "Indexing"

    index: str = define_url("index", "index directory, or a postgresql:// URL")
    check_files: bool = define_setting(
        True, "check that the files behind retrieved chunks are unchanged"
    )
    reserved_metadata: str = define_setting(
        "tenant,tenant_id", "comma-separated metadata names that front matter cannot set"
    )
    chunk_tokens: int = define_setting(
        200, "target size of a chunk, in tokens", minimum=20, maximum=2000
    )
    file_megabytes: int = define_setting(10_000, "maximum size of a file", minimum=1)
    unpacked_megabytes: int = define_setting(2000, "maximum unpacked size of a file", minimum=1)
    line_chars: int = define_setting(
        5_000_000, "maximum length of a line in a text file", minimum=1
    )
    encoding: str | None = define_setting(
        None, "encoding of text files that are not Unicode and declare none (default: detected)"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise InputError(
                    f"encoding is {self.encoding!r}, but must be the name of a text encoding, "
                    "such as cp1252 or shift_jis."
                ) from None


@dataclass(frozen=True, kw_only=True)
class LocalModelSettings(SettingGroup):
    """The embedders and cross-encoders that run in this process."""

    TITLE = "Local models"

    embedder: str = define_setting("sentence-transformers/all-MiniLM-L6-v2", "embedder for English")
    multilingual_embedder: str = define_setting(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "embedder for other languages",
    )
    cross_encoder: str = define_setting(
        "cross-encoder/ms-marco-MiniLM-L6-v2", "embedded scorer for English"
    )
    multilingual_cross_encoder: str = define_setting(
        "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1", "embedded scorer for other languages"
    )
    language: Literal["auto", "multilingual"] = define_setting(
        "auto", "'multilingual' uses the multilingual models for English text too"
    )
    device: Literal["auto", "cpu", "cuda"] = define_setting("auto", "device for the local models")


@dataclass(frozen=True, kw_only=True)
class EmbedderSettings(SettingGroup):
    """The embeddings server that replaces both local embedders."""

    TITLE = "Embeddings server"

    embedder_url: str | None = define_url(
        None, "OpenAI-compatible server that embeds text in every language"
    )
    embedder_model: str | None = define_setting(
        None, "model at the embedder's server (default: its only model)"
    )
    embedder_api_key: str | None = define_secret("API key for the embedder's server")
    embedder_query_prefix: str | None = define_setting(
        None, "text that the server's model expects before a question, such as 'query: '"
    )
    embedder_text_prefix: str | None = define_setting(
        None, "text that the server's model expects before a chunk, such as 'passage: '"
    )
    embedder_batch_size: int = define_setting(32, "maximum texts in a request", minimum=1)
    embedder_concurrency: int = define_setting(
        4, "maximum concurrent embedding requests of one call", minimum=1
    )
    embedder_timeout: float = define_setting(
        120.0, "read timeout for the embedder, in seconds", minimum=0.01
    )


@dataclass(frozen=True, kw_only=True)
class RetrievalSettings(SettingGroup):
    """How candidate chunks are retrieved for a question."""

    TITLE = "Retrieval"

    question_chars: int = define_setting(20_000, "maximum length of a question", minimum=1)
    query_correction: bool = define_setting(
        True, "condense a long question, correct its spelling and add a follow-up's subject"
    )
    search: Literal["hybrid", "dense"] = define_setting(
        "hybrid", "'dense' embeds every chunk and retrieves with FAISS (or pgvector) alone"
    )
    candidates: int = define_setting(50, "number of chunks to retrieve", minimum=1, maximum=1000)
    links: int = define_setting(
        8, "maximum chunks scored by following names in the best facts", minimum=0
    )
    paraphrase_search: bool = define_setting(
        True, "search sentence by sentence, and possibly abstain, if no chunk is clearly relevant"
    )
    list_expansion: bool = define_setting(True, "add every matching line for a list question")
    computed_values: bool = define_setting(
        True, "compute counts and aggregates over tables and logs"
    )
    temporal_search: bool = define_setting(True, "resolve the dates and versions in a question")
    evidence_planning: bool = define_setting(
        True, "retrieve each side of a comparison and each section of a summary"
    )
    cross_language_chunks: int = define_setting(
        10_000,
        "maximum English chunks that later runs embed after a question in another language",
        minimum=0,
    )


@dataclass(frozen=True, kw_only=True)
class ScoringSettings(SettingGroup):
    """How candidates are scored, by the embedded scorer or a language model."""

    TITLE = "Scoring"

    facts: int = define_setting(3, "maximum facts extracted from one chunk", minimum=1)
    read_all: bool = define_setting(False, "run the embedded scorer on low-prior candidates too")
    reranker_url: str | None = define_url(
        None, "Cohere-style or TEI rerank server that replaces the cross-encoders"
    )
    reranker_model: str | None = define_setting(
        None, "model at the reranker's server, if it requires a name"
    )
    reranker_api_key: str | None = define_secret("API key for the reranker's server")
    reranker_timeout: float = define_setting(
        60.0, "read timeout for the reranker, in seconds", minimum=0.01
    )
    scorer_url: str | None = define_url(None, "OpenAI-compatible server that scores chunks")
    scorer_method: Literal["logprobs", "json"] = define_setting(
        "logprobs", "'json' makes the server write each chunk's score and facts, with no fallback"
    )
    scorer_model: str | None = define_setting(
        None, "model at the scorer's server (default: its only model)"
    )
    scorer_api_key: str | None = define_secret("API key for the scorer's server")
    cascade: int | None = define_setting(
        None, "send only this many of the embedded scorer's best chunks to the server", minimum=1
    )
    scorer_concurrency: int = define_setting(50, "maximum concurrent scoring requests", minimum=1)
    scorer_timeout: float = define_setting(
        60.0, "read timeout for the scorer, in seconds", minimum=0.01
    )
    low_confidence_check: bool = define_setting(
        True, "flag and discount the scores of chunks that probably lack the answer"
    )

    def require_scorer_url(self) -> None:
        """Raise `InputError` if `scorer_method` needs a server and `scorer_url` is not set."""
        if self.scorer_method == "json" and not self.scorer_url:
            raise InputError(
                "The reference preset (scorer_method 'json') scores with a language model, but "
                "scorer_url is not set. Start one with scripts/start-vllm.sh, and pass "
                "--scorer-url http://127.0.0.1:8000/v1 or set GATEKEEPER_SCORER_URL."
            )


@dataclass(frozen=True, kw_only=True)
class SelectionSettings(SettingGroup):
    """Which scored chunks pass the gate."""

    TITLE = "Selection"

    threshold: float = define_setting(
        0.6, "minimum score of a selected chunk", minimum=0, maximum=1
    )
    keep: int = define_setting(10, "maximum number of selected chunks", minimum=1)
    fact_pruning: bool = define_setting(
        True, "drop improbable and duplicate facts, and replace the chunks that have none left"
    )


@dataclass(frozen=True, kw_only=True)
class PromptSettings(SettingGroup):
    """How evidence and chat history are packed into the prompt."""

    TITLE = "Prompt"

    budget: int | None = define_setting(
        None, "maximum tokens of evidence, or of compressed output", minimum=1
    )
    head_tokens: int = define_setting(
        2000, "maximum tokens of the passages before the best passage", minimum=0
    )
    tail: bool = define_setting(
        True, "extend facts to passages, with the best passage last; false gives facts only"
    )
    passage_expansion: bool = define_setting(
        True, "add the sentences around facts; false gives the facts, then the best chunk whole"
    )
    history_tokens: int = define_setting(
        1000, "maximum tokens of chat history in the prompt", minimum=0
    )
    mask: bool = define_setting(True, "mask credentials in prompts that may leave this machine")


@dataclass(frozen=True, kw_only=True)
class GenerationSettings(SettingGroup):
    """The language model that writes the answer."""

    TITLE = "Answer model"

    base_url: str | None = define_url(None, "OpenAI-compatible server of the answer model")
    model: str | None = define_setting(
        None, "answer model (default: gpt-4o, gpt-6-luna or the server's only model)"
    )
    api_key: str | None = define_secret("API key for the answer model's server")
    answer_tokens: int = define_setting(
        4096, "maximum output tokens of the answer model", minimum=1
    )
    answer_timeout: float = define_setting(
        300.0, "read timeout for the answer model, in seconds", minimum=0.01
    )


@dataclass(frozen=True, kw_only=True)
class CompressionSettings(SettingGroup):
    """The token limits of compression."""

    TITLE = "Compression"

    compress_floor: int = define_setting(
        1500, "minimum tokens of an input that is compressed", minimum=0
    )
    segment_tokens: int = define_setting(
        450, "maximum tokens in a segment of prose or code", minimum=50
    )
    digest_tokens: int = define_setting(
        800, "token budget for prose before a checkpoint", minimum=0
    )
    working_set_tokens: int = define_setting(
        14000, "token budget for an agent's older reads and edits of files", minimum=0
    )
    compress_arguments: bool = define_setting(
        True, "omit outdated file contents from the arguments of an agent's old tool calls"
    )
    recall_tokens: int = define_setting(
        600, "maximum tokens recalled from before a checkpoint", minimum=0
    )


@dataclass(frozen=True, kw_only=True)
class CompressionTuningSettings(SettingGroup):
    """The weights and thresholds of the compression algorithm."""

    TITLE = "Compression tuning"

    similarity_weight: float = define_setting(
        0.35, "weight of query similarity in a priority", minimum=0, maximum=1
    )
    density_weight: float = define_setting(
        0.25, "weight of fact density in a priority", minimum=0, maximum=1
    )
    recency_weight: float = define_setting(
        0.20, "weight of recency in a priority", minimum=0, maximum=1
    )
    type_weight: float = define_setting(
        0.20, "weight of the segment type in a priority", minimum=0, maximum=1
    )
    keep_priority: float = define_setting(
        0.75, "minimum priority for level 1 (lossless)", minimum=0, maximum=1
    )
    trim_priority: float = define_setting(
        0.40, "minimum priority for level 2 (trim)", minimum=0, maximum=1
    )
    digest_priority: float = define_setting(
        0.15, "minimum priority for level 3 (digest)", minimum=0, maximum=1
    )
    doubt_from: float = define_setting(
        0.4, "lowest priority that the scorer checks", minimum=0, maximum=1
    )
    doubt_to: float = define_setting(
        0.6, "highest priority that the scorer checks", minimum=0, maximum=1
    )
    whole_documents: int = define_setting(
        3, "maximum documents kept whole for a question", minimum=1
    )
    digest_share: float = define_setting(
        0.25, "target size of a digest, as a fraction of its segment", minimum=0, maximum=1
    )
    kept_records: int = define_setting(
        30, "maximum matching records kept in a trimmed list", minimum=1
    )
    checkpoint_tokens: int = define_setting(600, "minimum tokens between checkpoints", minimum=1)
    checkpoint_messages: int = define_setting(6, "minimum messages between checkpoints", minimum=1)
    checkpoint_growth: float = define_setting(
        0.15, "minimum relative growth between checkpoints", minimum=0
    )


@dataclass(frozen=True, kw_only=True)
class RewriterSettings(SettingGroup):
    """The language model that may rewrite segments during compression."""

    TITLE = "Rewriter"

    rewriter_url: str | None = define_url(None, "OpenAI-compatible server that rewrites segments")
    rewriter_model: str | None = define_setting(
        None, "model at the rewriter's server (default: its only model)"
    )
    rewriter_api_key: str | None = define_secret("API key for the rewriter's server")
    rewriter_concurrency: int = define_setting(
        16, "maximum concurrent rewriting requests", minimum=1
    )
    rewriter_timeout: float = define_setting(
        30.0, "read timeout for the rewriter, in seconds", minimum=0.01
    )


@dataclass(frozen=True, kw_only=True)
class CacheSettings(SettingGroup):
    """The result cache, and the directory of exported models."""

    TITLE = "Cache"

    cache_dir: str | None = define_setting(
        None, "directory of exported models (default: the user's cache directory)"
    )
    cache_url: str | None = define_url(
        None, "Redis or Valkey server for results (default: in memory)"
    )
    cache_seconds: int = define_setting(
        3600, "time to live of a cached result; 0 disables the cache", minimum=0
    )
    cache_megabytes: int = define_setting(64, "size of the in-memory cache", minimum=1)
    cache_timeout: float = define_setting(
        0.25, "timeout for the cache server, in seconds", minimum=0.001
    )

    @property
    def cache_path(self) -> Path:
        """`cache_dir` as a path, or the user's cache directory if it is not set."""
        from platformdirs import user_cache_path

        return Path(self.cache_dir or user_cache_path("gatekeeper")).expanduser()


@dataclass(frozen=True, kw_only=True)
class ServerSettings(SettingGroup):
    """The HTTP server and its proxy. Only `gatekeeper serve` has these flags."""

    TITLE = "Server"

    server_key: str | None = define_secret("API key that clients of the server must send")
    keys_file: str | None = define_setting(
        None, "TOML file of more API keys, each with its tenant filter"
    )
    anthropic_url: str | None = define_url(
        None, "server that receives the proxy's Anthropic requests"
    )
    anthropic_api_key: str | None = define_secret("API key for the server at anthropic_url")
    proxy_level: int = define_setting(
        1, "maximum compression level in the proxy; 1 is lossless", minimum=0, maximum=4
    )
    rollout: float = define_setting(
        100.0, "percentage of proxied conversations to compress", minimum=0, maximum=100
    )
    measure_only: bool = define_setting(
        False, "forward requests unchanged and only report the saving"
    )
    body_megabytes: int = define_setting(20, "maximum size of a request body", minimum=1)
    rerank_documents: int = define_setting(
        1000, "maximum documents in a rerank or gate request", minimum=1
    )
    rerank_chars: int = define_setting(
        2_000_000, "maximum characters in a rerank or gate request", minimum=1
    )
    threads: int | None = define_setting(
        None, "concurrent questions for one API key (default: 2 per core)", minimum=1
    )
    queue: int = define_setting(
        64, "maximum queued questions, and maximum queued writes", minimum=0
    )
    open_requests: int = define_setting(
        256, "maximum requests in progress, including streams", minimum=1
    )
    client_timeout: int = define_setting(
        75, "timeout for an idle or stalled client connection, in seconds", minimum=1
    )
