"""Create the scorer that the settings configure."""

from functools import lru_cache

from gatekeeper.scoring.cascade import CascadeScorer
from gatekeeper.scoring.cross_encoders import CrossEncoderModel
from gatekeeper.scoring.embedded import EmbeddedScorer
from gatekeeper.scoring.relevance_model import RelevanceModel
from gatekeeper.scoring.reranker import Reranker, require_reranker
from gatekeeper.scoring.scorer import Scorer
from gatekeeper.settings import Settings


def get_scorer(settings: Settings, reranker: Reranker | None = None) -> Scorer:
    """Return the scorer for `settings`. `reranker` replaces the cross-encoders or `reranker_url`.

    Raises:
        InputError: `reranker` has no `score_texts` method, or a server's URL is invalid.
    """
    require_reranker(reranker)
    return _get_shared_scorer(settings) if reranker is None else _create_scorer(settings, reranker)


@lru_cache(maxsize=16)
def _get_shared_scorer(settings: Settings) -> Scorer:
    """Cached, so that calls share server connections."""
    return _create_scorer(settings, None)


def _create_model(settings: Settings, reranker: Reranker | None) -> RelevanceModel:
    if reranker is None and not settings.reranker_url:
        return CrossEncoderModel(settings)
    from gatekeeper.scoring.reranker_model import RerankerModel

    return RerankerModel(settings, reranker)


def _create_scorer(settings: Settings, reranker: Reranker | None) -> Scorer:
    embedded = EmbeddedScorer(settings, _create_model(settings, reranker))
    if not settings.scorer_url:
        return embedded
    from gatekeeper.scoring.llm_json_scorer import JsonScorer
    from gatekeeper.scoring.llm_scorer import LanguageModelScorer

    scorer = (
        JsonScorer(settings)
        if settings.scorer_method == "json"
        else LanguageModelScorer(settings, fallback=embedded)
    )
    return CascadeScorer(embedded, scorer, settings.cascade) if settings.cascade else scorer
