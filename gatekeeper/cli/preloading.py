"""Loads what a question needs on a second core, while the main thread imports the pipeline."""

from concurrent.futures import ThreadPoolExecutor

from gatekeeper.inference.runtime import count_cpu_cores, preload_runner
from gatekeeper.settings import Settings
from gatekeeper.text.tokens import load_piece_encoder


def start_preloading(question: str, settings: Settings) -> None:
    """Start loading the token table, and the models of `settings` that `question` probably needs.

    Nothing is downloaded, and a model that proves unnecessary only costs background CPU time.
    """
    if count_cpu_cores() == 1:
        return
    if question.isascii() and settings.language == "auto":
        embedder, cross_encoder = settings.embedder, settings.cross_encoder
    else:
        embedder = settings.multilingual_embedder
        cross_encoder = settings.multilingual_cross_encoder
    executor = ThreadPoolExecutor(2, thread_name_prefix="gatekeeper-preload")
    executor.submit(load_piece_encoder)
    if not settings.embedder_url:
        preload_runner("embedder", embedder, settings.cache_path, executor)
    if not settings.reranker_url:
        preload_runner("cross-encoder", cross_encoder, settings.cache_path, executor)
    executor.shutdown(wait=False)
