"""The default `RelevanceModel`: a local cross-encoder for each language group."""

from collections.abc import Sequence
from functools import partial

from gatekeeper.chunking.chunk import Chunk, find_main_languages
from gatekeeper.inference.encoders import CrossEncoder, CrossEncoderInput
from gatekeeper.scoring.calibration import load_calibration
from gatekeeper.scoring.model_selection import select_models
from gatekeeper.scoring.relevance_model import ModelScore
from gatekeeper.scoring.scorer import Paraphrase
from gatekeeper.settings import Settings
from gatekeeper.text.terms import strip_markup


class CrossEncoderModel:
    """Implements `RelevanceModel`. One forward pass scores a chunk and its sentences."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.reads_all = settings.read_all

    def score_chunks(
        self, question: str, chunks: Sequence[Chunk], queries: Sequence[str] | None = None
    ) -> list[ModelScore]:
        """See `RelevanceModel.score_chunks`."""
        pairs = list(map(build_pair, queries or [question] * len(chunks), chunks))
        return self._score_pairs(question, chunks, pairs)

    def score_sentences(self, question: str, paraphrases: Sequence[Paraphrase]) -> list[ModelScore]:
        """See `RelevanceModel.score_sentences`."""
        texts = [item.chunk.get_sentence_with_lead(item.sentence_index) for item in paraphrases]
        pairs = [CrossEncoderInput(question, "", [text]) for text in texts]
        return self._score_pairs(question, [item.chunk for item in paraphrases], pairs)

    def _score_pairs(
        self, question: str, chunks: Sequence[Chunk], pairs: Sequence[CrossEncoderInput]
    ) -> list[ModelScore]:
        """Score each of `pairs` with the model for the language of `question` and its chunk."""
        languages = find_main_languages(chunks)
        models = [
            select_models(
                question, self._settings, text_is_english=chunk.english, text_languages=languages
            ).cross_encoder
            for chunk in chunks
        ]
        results = {}
        for model in set(models):
            indexes = [index for index, name in enumerate(models) if name == model]
            encoder = CrossEncoder(model, self._settings)
            outputs = encoder.score_pairs([pairs[index] for index in indexes])
            logits = self._rescale_logits(model, encoder, [output.logit for output in outputs])
            for index, logit, output in zip(indexes, logits, outputs, strict=True):
                results[index] = ModelScore(model, logit, output)
        return [results[index] for index in range(len(chunks))]

    def _rescale_logits(
        self, model: str, encoder: CrossEncoder, logits: list[float]
    ) -> list[float]:
        """Apply the bundled scale of `model`, or else one that is fitted on the probe set."""
        if model in load_calibration().head_weights:
            return [load_calibration().rescale_logit(model, logit) for logit in logits]
        from gatekeeper.scoring.logit_scale import get_logit_scale

        scale = get_logit_scale(
            partial(compute_text_logits, encoder),
            identity=model,
            name=f"cross-encoder {model}",
            cache_directory=self._settings.cache_path,
        )
        return scale.convert_scores(logits)


def build_pair(question: str, chunk: Chunk) -> CrossEncoderInput:
    """Return the cross-encoder's input for `question` and `chunk`, without markup."""
    sentences = map(chunk.get_sentence_text, range(len(chunk.sentences)))
    return CrossEncoderInput(
        question, strip_markup(chunk.subject), list(map(strip_markup, sentences))
    )


def compute_text_logits(encoder: CrossEncoder, query: str, texts: Sequence[str]) -> list[float]:
    """Return the raw logit that `encoder` gives each of `texts` for `query`."""
    pairs = [CrossEncoderInput(query, "", [text]) for text in texts]
    return [output.logit for output in encoder.score_pairs(pairs)]
