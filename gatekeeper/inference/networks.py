"""Wraps the source models as torch modules for one unpadded sequence or a padded batch.

Importing this module takes seconds, so only the one-time export and the GPU runtime import it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from gatekeeper.inference.downloads import CONFIG_PATTERNS, fetch_model_files
from gatekeeper.inference.manifest import ModelKind

_BERT_FAMILY = {"bert", "roberta", "xlm-roberta"}
# Excludes cuDNN, which compiles a plan for every new shape.
_ATTENTION_BACKENDS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Padding(NamedTuple):
    """Describes a right-padded batch. With it, every output gains a leading batch dimension.

    Attributes:
        token_mask: 1 for a token and 0 for padding, with shape (batch, tokens).
        attention_bias: 0 for a token and -inf for padding, with shape (batch, 1, 1, tokens).
        query_weights: Averages over a query's tokens, with shape (batch, 1, query positions, 1).
    """

    token_mask: Tensor
    attention_bias: Tensor
    query_weights: Tensor

    @classmethod
    def from_masks(cls, is_token: Tensor, is_query: Tensor, dtype: torch.dtype) -> Self:
        """Build the padding from boolean masks, for a network with weights of type `dtype`."""
        query_weights = is_query / is_query.sum(1, keepdim=True).clamp(min=1)
        attention_bias = is_token.to(dtype).log()
        return cls(is_token.long(), attention_bias[:, None, None], query_weights[:, None, :, None])


def _split_heads(states: Tensor, head_count: int, padding: Padding | None = None) -> Tensor:
    """Reshape (batch, tokens, hidden size) to ([batch,] heads, tokens, head size)."""
    batch_shape = [len(states)] if padding else []
    head_size = int(states.shape[-1]) // head_count
    return states.reshape(*batch_shape, -1, head_count, head_size).transpose(-3, -2)


def _attend(projections: Sequence[Tensor], head_count: int, padding: Padding | None) -> Tensor:
    """Apply multi-head attention to the query, key and value `projections`."""
    query, key, value = (_split_heads(states, head_count, padding) for states in projections)
    attention_bias = padding.attention_bias if padding else None
    with sdpa_kernel(_ATTENTION_BACKENDS):
        output = scaled_dot_product_attention(query, key, value, attention_bias)
    return output.transpose(-3, -2).reshape(projections[0].shape)


class _FusedAttention(torch.autograd.Function):
    """Multi-head attention that exports as a single ONNX Runtime operator."""

    @staticmethod
    def forward(_: Any, query: Tensor, key: Tensor, value: Tensor, head_count: int) -> Tensor:
        return _attend((query, key, value), head_count, None)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, head_count: int) -> Any:
        operator = "com.microsoft::MultiHeadAttention"
        return graph.op(operator, query, key, value, num_heads_i=head_count).setType(query.type())


def _apply_layer(
    layer: Any, states: Tensor, projections: Sequence[Tensor], padding: Padding | None
) -> Tensor:
    """Run a BERT encoder layer whose query, key and value `projections` are already computed."""
    head_count = layer.attention.self.num_attention_heads
    if padding:
        attended = _attend(projections, head_count, padding)
    else:
        attended = _FusedAttention.apply(*projections, head_count)  # type: ignore[no-untyped-call]
    states = layer.attention.output(attended, states)
    output: Tensor = layer.output(layer.intermediate(states), states)
    return output


def _compute_query_attention(
    self_attention: Any, query: Tensor, key: Tensor, padding: Padding | None
) -> list[Tensor]:
    """Return the class token's attention and the query tokens' mean attention, by head."""
    head_count = self_attention.num_attention_heads
    queries = _split_heads(query, head_count, padding)
    scores = queries @ _split_heads(key, head_count, padding).transpose(-2, -1)
    scores = scores * self_attention.attention_head_size**-0.5
    if not padding:
        attention = scores.softmax(-1)
        return [attention[:, 0], attention[:, 1:].mean(1)]
    attention = (scores + padding.attention_bias).softmax(-1, torch.float32)
    return [attention[:, :, 0], (attention * padding.query_weights).sum(2)]


class EmbedderNetwork(torch.nn.Module):
    """The sentence-transformers embedder `name`, a Hugging Face model ID or a local directory."""

    input_names = ("input_ids", "token_type_ids")

    def __init__(self, name: str) -> None:
        super().__init__()
        self.source = SentenceTransformer(name, device="cpu").float()
        self.model = self.source[0].auto_model
        self.is_bert_family = self.model.config.model_type in _BERT_FAMILY

    def forward(
        self, input_ids: Tensor, token_type_ids: Tensor, padding: Padding | None = None
    ) -> tuple[Tensor]:
        """Return the embedding of the sequence that `input_ids` and `token_type_ids` encode."""
        token_mask = padding.token_mask if padding else None
        if self.is_bert_family:
            states = self.model.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
            for layer in self.model.encoder.layer:
                self_attention = layer.attention.self
                query = self_attention.query(states)
                key, value = self_attention.key(states), self_attention.value(states)
                states = _apply_layer(layer, states, (query, key, value), padding)
        else:
            states = self.model(input_ids=input_ids, attention_mask=token_mask).last_hidden_state
        if token_mask is None:
            token_mask = torch.ones_like(input_ids)
        features = {"token_embeddings": states, "attention_mask": token_mask}
        for module in list(self.source)[1:]:
            features = module(features)
        embeddings = features["sentence_embedding"]
        return (embeddings if padding else embeddings[0],)


class CrossEncoderNetwork(torch.nn.Module):
    """The cross-encoder `name`, extended to return attention weights along with the logit."""

    input_names = ("input_ids", "token_type_ids", "query_positions")

    def __init__(self, name: str) -> None:
        super().__init__()
        self.source = CrossEncoder(name, device="cpu").float()
        self.model = self.source.model
        self.is_bert_family = self.model.config.model_type in _BERT_FAMILY

    def forward(
        self,
        input_ids: Tensor,
        token_type_ids: Tensor,
        query_positions: Tensor,
        padding: Padding | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Score one query-text pair, or a padded batch of pairs.

        Args:
            input_ids: The pair's token IDs, with shape (batch, tokens).
            token_type_ids: The token types, with the same shape.
            query_positions: The positions of the class token and then of the query's tokens.
            padding: Required for a batch, whose `query_positions` must cover every query.

        Returns:
            The relevance logit, and attention weights with one column per token. Each head in the
            upper half of the layers has two rows: the class token's attention and the mean of the
            query tokens' attention. A model outside the BERT family gives one row of ones.
            Last come the hidden states that enter the last layer, with one row per token.
        """
        if not self.is_bert_family:
            token_mask = padding.token_mask if padding else None
            logits = self.model(
                input_ids=input_ids, token_type_ids=token_type_ids, attention_mask=token_mask
            ).logits
            ones = torch.ones_like(input_ids, dtype=logits.dtype)
            if padding:
                return logits, ones[:, None], ones[:, :, None]
            return logits[0], ones, ones.T
        base_model = self.model.base_model
        states = base_model.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
        layers = base_model.encoder.layer
        attention_rows = []
        for depth, layer in enumerate(layers):
            self_attention, is_last = layer.attention.self, layer is layers[-1]
            key, value = self_attention.key(states), self_attention.value(states)
            query = self_attention.query(states[:, query_positions] if is_last else states)
            if depth >= len(layers) // 2:
                queries = query if is_last else query[:, query_positions]
                attention_rows += _compute_query_attention(self_attention, queries, key, padding)
            if is_last:  # The classifier uses only the class token.
                token_states = states if padding else states[0]
                states, query = states[:, :1], query[:, :1]
            states = _apply_layer(layer, states, (query, key, value), padding)
        pooled = states if base_model.pooler is None else base_model.pooler(states)
        logits = self.model.classifier(pooled)
        return logits if padding else logits[0], torch.cat(attention_rows, -2), token_states


def load_network(kind: ModelKind, name: str) -> EmbedderNetwork | CrossEncoderNetwork:
    """Load the model `name` of the given `kind` on the CPU, in evaluation mode."""
    # sentence-transformers does not detect corrupt downloads.
    fetch_model_files(kind, name, [*CONFIG_PATTERNS, "model.safetensors", "model-*.safetensors"])
    return (EmbedderNetwork(name) if kind == "embedder" else CrossEncoderNetwork(name)).eval()
