"""Convert packed excerpts to the public `Passage` results."""

from collections.abc import Mapping

from gatekeeper.prompting.excerpt import MAX_NAME_CHARS, Excerpt, escape_turn_markers
from gatekeeper.prompting.rendering import PackedPassage
from gatekeeper.results import GAP_MARKER, Candidate, Extract, Passage
from gatekeeper.text.masking import Masker


def build_passage(
    packed: PackedPassage, candidates: Mapping[tuple[str, int], Candidate], *, max_facts: int
) -> Passage:
    """Return the result for `packed`, with up to `max_facts` facts besides its list matches.

    Its score is that of the best of `candidates` that it shows, or else of the one it is next to.
    """
    excerpt = packed.excerpt
    chunk, region = excerpt.chunk, excerpt.region
    shown_keys = {region.members[region.member_indexes[index]].key for index in excerpt.indexes}
    scored_keys = candidates.keys() & shown_keys or {packed.selected[0].chunk.key}
    return Passage(
        label=packed.label,
        source=chunk.source,
        title=chunk.document_name,
        location=chunk.location,
        score=max(candidates[key].score for key in scored_keys),
        facts=[excerpt.region.texts[index] for index in _find_shown_facts(packed, max_facts)],
        text=chunk.text,
        quotes=[excerpt.build_quote(range(index, index + 1)) for index in excerpt.indexes],
        shown=escape_turn_markers(_render_below_heading(excerpt, mark_ends=False)),
        extract=_build_extract(packed) if packed.extract_indexes else None,
        start=chunk.start,
        end=chunk.end,
    )


def _find_shown_facts(packed: PackedPassage, max_facts: int) -> list[int]:
    """Return the facts in the excerpt, best first, or else its most probable sentence."""
    region, shown = packed.excerpt.region, set(packed.excerpt.indexes)
    starts = {member.key: region.member_starts[i] for i, member in enumerate(region.members)}
    facts = [
        (index, fact.is_list_match)
        for scored in packed.selected
        for fact in scored.facts
        if (index := starts[scored.chunk.key] + fact.sentence_index) in shown
    ]
    indexes = [index for index, is_list_match in facts if not is_list_match][:max_facts]
    indexes += [index for index, is_list_match in facts if is_list_match]
    return list(dict.fromkeys(indexes)) or [max(shown, key=packed.probabilities.__getitem__)]


def _build_extract(packed: PackedPassage) -> Extract:
    region, indexes = packed.excerpt.region, packed.extract_indexes
    excerpt = Excerpt(region, indexes, region.get_headings(indexes[0]))
    # A row is located by itself, not from its table's header on.
    header = region.table_headers[indexes[-1]]
    first = next(index for index in indexes if index not in header)
    whole = excerpt.build_quote(range(first, indexes[-1] + 1))
    quotes = [packed.excerpt.build_quote(run) for run in excerpt.runs]
    return Extract(_add_table_separators(_render_below_heading(excerpt)), whole.location, quotes)


def _render_below_heading(excerpt: Excerpt, *, mark_ends: bool = True) -> str:
    """Return the excerpt's body, preceded by its innermost heading unless it begins with that."""
    body = excerpt.render_body(mark_ends=mark_ends)
    heading = "".join(excerpt.caption_headings[-1:])
    if excerpt.region.chunk.sentences[excerpt.indexes[0]].is_heading or not heading:
        return body
    heading = Masker().mask_text(heading) if excerpt.masked else heading
    return f"{heading[:MAX_NAME_CHARS]}\n{body}"


def _add_table_separators(text: str) -> str:
    """Insert the line that Markdown requires below the first row of each table that lacks it."""
    lines = text.split("\n")
    is_row = [line.startswith("|") or line == GAP_MARKER for line in lines]
    result, is_in_table = [], False
    for index, line in enumerate(lines):
        result.append(line)
        starts_table = line.startswith("|") and not is_in_table
        if starts_table and any(is_row[index + 1 : index + 2]) and lines[index + 1].strip("|:- "):
            result.append("|" + "---|" * (line.count("|") - line.count("\\|") - 1))
        is_in_table = starts_table or (is_in_table and is_row[index])
    return "\n".join(result)
