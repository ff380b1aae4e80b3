"""Render an answer as sanitised HTML, with a button for each citation."""

import re
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from html import escape

import nh3
from markdown_it import MarkdownIt

from gatekeeper.generation.answer import AnswerGenerator
from gatekeeper.generation.citations import CitationMarker, find_citation_markers, find_citations
from gatekeeper.generation.events import AnswerEvent, StreamEvent, TextEvent
from gatekeeper.results import Answer, Citation, Context
from gatekeeper.runtime import make_async
from gatekeeper.server.document_html import render_document_text
from gatekeeper.settings import AnswerOptions

# A streamed answer is rendered again when it has grown by this factor, so the total work is linear.
_RENDER_GROWTH_FACTOR = 1.03
# Link references are disabled because their syntax is that of a citation: "[1]: text".
_PARSER = (
    MarkdownIt("commonmark", {"html": False, "breaks": True})
    .enable(["table", "strikethrough"])
    .disable("reference")
)
_CLEANER = nh3.Cleaner(
    tags={
        *("a", "blockquote", "br", "button", "code", "em", "hr", "li", "ol", "p", "pre", "s"),
        *("strong", "table", "tbody", "td", "th", "thead", "tr", "ul"),
        *(f"h{level}" for level in range(1, 7)),
    },
    attributes={
        "a": {"href", "title"},
        "button": {"data-label", "data-citation"},
        "ol": {"start"},
        "td": {"align"},
        "th": {"align"},
    },
    set_tag_attribute_values={"a": {"target": "_blank"}},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
)


def render_answer(answer: Answer) -> str:
    """Return the HTML of `answer`. Only the text that a model wrote is parsed as Markdown."""
    if answer.extracted:
        return "".join(
            f'<blockquote class="document" data-label="{escape(passage.label)}">'
            f"{render_document_text(passage.extract.text)}</blockquote>"
            for passage in answer.context.passages
            if passage.extract
        )
    if answer.model is None:
        return render_document_text(answer.text)
    return render_markdown(answer.text, answer.context, answer.citations)


def render_markdown(text: str, context: Context, citations: Sequence[Citation] = ()) -> str:
    """Render a model's answer, without its raw HTML, images, or links other than web and mail.

    Args:
        text: The answer, or the part of it received so far.
        context: The context that it was generated from.
        citations: The citations of the complete answer.

    Returns:
        HTML in which each cited label is a `button`. Its `data-label` is the label, and its
        `data-citation` is the index in `citations`, if they contain it.
    """
    # Each marker passes through the parser as a placeholder that the model cannot predict.
    markers, nonce = list(find_citation_markers(text, context)), secrets.token_hex(8)
    placeholder, parts, offset = re.compile(rf"⟦{nonce}-(\d+)⟧"), [], 0
    for index, marker in enumerate(markers):
        parts += [text[offset : marker.start], f"⟦{nonce}-{index}⟧"]
        offset = marker.end

    def render_buttons(marker: CitationMarker) -> str:
        marker_ends = range(marker.end, marker.end + 1)
        cited = find_citations(text, context, marker_ends=marker_ends) if citations else []
        attributes = {item.label: f' data-citation="{citations.index(item)}"' for item in cited}
        return "".join(
            f'<button data-label="{label}"{attributes.get(label, "")}>{label}</button>'
            for label in marker.labels
        )

    def restore_marker(match: re.Match[str]) -> str:
        marker = markers[int(match[1])]
        return escape(text[marker.start : marker.end])

    tokens = _PARSER.parse("".join([*parts, text[offset:]]))
    for token in [*tokens, *(child for block in tokens for child in block.children or ())]:
        if token.type in ("text", "image"):  # An image is replaced with its alternative text.
            token.type = "html_inline"
            token.content = placeholder.sub(
                lambda match: render_buttons(markers[int(match[1])]), escape(token.content)
            )
        elif token.type == "link_open":
            token.attrs["title"] = token.attrs["href"]
        elif style := token.attrs.get("style"):  # The content security policy blocks styles.
            token.attrs["align"] = str(style).removeprefix("text-align:")
    html = _PARSER.renderer.render(tokens, _PARSER.options, {})
    return _CLEANER.clean(placeholder.sub(restore_marker, html))


async def stream_rendered_events(
    generator: AnswerGenerator, context: Context, options: AnswerOptions, *, with_html: bool
) -> AsyncGenerator[tuple[StreamEvent, dict[str, str]], None]:
    """Yield each event of `generator.stream_events`, with the fields to add to its payload.

    With `with_html`, these are `html` for the answer, and for some of a model's text deltas, where
    it covers all the text so far.
    """
    text, rendered_length = "", 0
    async with aclosing(generator.stream_events(context, options)) as events:
        async for event in events:
            fields = {}
            if with_html and isinstance(event, AnswerEvent):
                fields["html"] = await make_async(render_answer)(event.answer)
            elif with_html and isinstance(event, TextEvent) and context.passages:
                text += event.text
                if generator.client and len(text) > _RENDER_GROWTH_FACTOR * rendered_length:
                    fields["html"] = await make_async(render_markdown)(text, context)
                    rendered_length = len(text)
            yield event, fields
