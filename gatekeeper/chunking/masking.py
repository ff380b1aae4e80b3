"""Mask the credentials in a chunk while keeping its sentence structure."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gatekeeper.chunking.chunk import Chunk, Sentence
from gatekeeper.text.credentials import find_credentials
from gatekeeper.text.credentials.labels import find_labels
from gatekeeper.text.credentials.tables import has_credential_column
from gatekeeper.text.masking import Masker, mask_spans

_MAX_LABEL_SENTENCES = 2
_MAX_BOUNDARY_CHARS = 400


@dataclass(frozen=True)
class MaskedChunk:
    """A masked copy of a chunk, with the secrets that were removed from it."""

    chunk: Chunk
    """The masked chunk. Sentence indexes are the same as in the original."""
    secrets: Sequence[frozenset[str]]
    """For each sentence, the secrets masked in it, its lead, the title and the headings."""


def attach_credential_labels(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Yield `chunks`, each with the earlier text that identifies a credential at its start.

    That text, a table header or the preceding sentences, is added to the first sentence's lead.
    `mask_chunk` can then mask any chunk in isolation.
    """
    header = ""
    previous_chunk: Chunk | None = None
    for chunk in chunks:
        if previous_chunk:
            header = _find_open_header(header, previous_chunk)
        start_text, lead = chunk.text[:_MAX_BOUNDARY_CHARS], chunk.opening_lead
        for label_text in (header, *_iter_closing_texts(previous_chunk)):
            extended_lead = f"{lead}\n{label_text}".lstrip("\n")
            spans = set(find_credentials(start_text, extended_lead)) if label_text else None
            if previous_chunk and spans and not spans.issubset(find_credentials(start_text, lead)):
                lead = _mask_unlabelled_secrets(extended_lead, previous_chunk)
        previous_chunk = chunk
        if lead == chunk.opening_lead:
            yield chunk
        else:
            first_sentence, *other_sentences = chunk.sentences
            yield replace(chunk, sentences=(first_sentence._replace(lead=lead), *other_sentences))


def _iter_closing_texts(chunk: Chunk | None) -> Iterator[str]:
    """Yield the suffixes of `chunk` that contain a label or an escaped key, shortest first."""
    if chunk:
        for sentence in reversed(chunk.sentences[-_MAX_LABEL_SENTENCES:]):
            text = chunk.text[sentence.start :][-_MAX_BOUNDARY_CHARS:]
            if any(find_labels(text)) or "\\n" in text:
                yield text


def _mask_unlabelled_secrets(lead: str, source_chunk: Chunk) -> str:
    """Mask the credentials of `source_chunk` that `lead` contains without their labels."""
    secrets = frozenset[str]().union(*mask_chunk(source_chunk).secrets)
    spans = set(find_credentials(lead, known_secrets=secrets)) - set(find_credentials(lead))
    return mask_spans(lead, sorted(spans))


def _find_open_header(header: str, chunk: Chunk) -> str:
    """Return the header with a credential column that applies at the end of `chunk`, or ""."""
    _, blank_line, paragraph = f"{chunk.gap or ''}{chunk.text}".rpartition("\n\n")
    headers = filter(has_credential_column, reversed(paragraph.split("\n")))
    return next(headers, "" if blank_line else header)[:_MAX_BOUNDARY_CHARS]


def mask_chunk(chunk: Chunk) -> MaskedChunk:
    """Return a copy of `chunk` with credentials masked in its text, title, headings and leads.

    Detection runs on the whole text, because a credential may span several sentences.
    """
    secret_spans = find_credentials(chunk.text, chunk.opening_lead or "".join(chunk.headings[-1:]))
    secret_ends = [end for _, end in secret_spans]
    heading_masker = Masker()
    title, headings = (
        heading_masker.mask_text(chunk.title),
        tuple(map(heading_masker.mask_text, chunk.headings)),
    )

    def mask_range(start: int, end: int, masker: Masker) -> str:
        overlapping = secret_spans[bisect(secret_ends, start) : bisect(secret_spans, (end, 0))]
        if not overlapping:
            return chunk.text[start:end]
        masker.secrets.update(
            chunk.text[secret_start:secret_end] for secret_start, secret_end in overlapping
        )
        relative_spans = [
            (max(secret_start - start, 0), secret_end - start)
            for secret_start, secret_end in overlapping
        ]
        return mask_spans(chunk.text[start:end], relative_spans) if start < end else ""

    lead_maskers = {lead: Masker() for lead in {sentence.lead for sentence in chunk.sentences}}
    text_secrets = {chunk.text[start:end] for start, end in secret_spans}
    masked_leads = {}
    for lead, masker in lead_maskers.items():
        lead_spans = find_credentials(lead, known_secrets=text_secrets) if lead else []
        masker.secrets.update(lead[start:end] for start, end in lead_spans)
        masked_leads[lead] = mask_spans(lead, lead_spans)
    labelled_leads = {lead for lead in lead_maskers if any(find_labels(lead))}
    text, previous_end = "", 0
    sentences, secrets = [], []
    for sentence in chunk.sentences:
        masker = Masker(heading_masker.secrets | lead_maskers[sentence.lead].secrets)
        gap = chunk.text[previous_end : sentence.start]
        text += gap if gap.isspace() else mask_range(previous_end, sentence.start, masker)
        body = mask_range(sentence.start, sentence.end, masker)
        if sentence.lead in labelled_leads:
            body = masker.mask_text(body, lead=sentence.lead)
        lead = masked_leads[sentence.lead]
        start = len(text)
        sentences.append(Sentence(start, start + len(body), sentence.tokens, lead, *sentence[4:]))
        secrets.append(frozenset(masker.secrets))
        text, previous_end = text + body, sentence.end
    masked_chunk = replace(
        chunk,
        title=title,
        headings=headings,
        text=text,
        sentences=tuple(sentences),
        start=chunk.start if text == chunk.text else None,
    )
    return MaskedChunk(masked_chunk, secrets)
