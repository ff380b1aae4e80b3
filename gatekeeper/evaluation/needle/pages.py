"""Generate the pages of a haystack from needles and filler."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from gatekeeper.chunking.document import Document
from gatekeeper.errors import InputError
from gatekeeper.evaluation.needle.filler import FillerGenerator
from gatekeeper.evaluation.needle.needles import Needle
from gatekeeper.evaluation.needle.network import Fact
from gatekeeper.text.tokens import count_tokens

PAGE_TOKENS = 360
PART_COUNT = 5
LABEL_TOKENS = 6
"""Reserved in each document for the markup that a prompt puts around its title."""
_MAX_NEIGHBORS = 5


@dataclass
class _Page:
    title: str
    part: int
    remaining_tokens: int
    facts: list[Fact] = field(default_factory=list)


def generate_pages(
    needles: Sequence[Needle],
    filler: FillerGenerator,
    random: Random,
    *,
    page_count: int,
    page_tokens: int,
    depth_tolerance: float,
) -> list[Document]:
    """Assign each needle to pages at its depth, and fill all pages with filler.

    Args:
        needles: The evidence and decoys to insert.
        filler: Generates the surrounding text.
        random: The source of randomness.
        page_count: The number of pages.
        page_tokens: The token limit for each page, including its title and label.
        depth_tolerance: The maximum distance of a needle from its depth, as a corpus fraction.

    Returns:
        One document for each page, in order.

    Raises:
        InputError: The needles do not fit on the pages at their depths.
    """
    pages = []
    for index in range(page_count):
        part = index * PART_COUNT // page_count + 1
        title = f"Part {part}, page {index + 1}"
        pages.append(_Page(title, part, page_tokens - count_tokens(title) - LABEL_TOKENS))

    def assign_fact(fact: Fact, candidates: list[_Page], constraint: str) -> _Page:
        """Add `fact` to one of the emptiest `candidates`. `constraint` goes in the error."""
        shuffled = random.sample(candidates, len(candidates))
        page = max(shuffled, key=lambda page: page.remaining_tokens // 20)
        page.facts.append(fact)
        page.remaining_tokens -= _count_block_tokens(filler.build_fact_block(fact, 0))
        if page.remaining_tokens < 0:
            raise InputError(
                f"{len(needles)} questions do not fit {constraint} in a haystack of "
                f"{page_count * page_tokens:,} tokens. Use fewer questions, more depths, or a "
                "larger haystack."
            )
        return page

    # Assign the longest needles first, while most pages still have space.
    for needle in sorted(needles, key=lambda needle: -sum(len(fact.text) for fact in needle.facts)):
        if (depth := needle.question.depth) is not None:
            candidates = _find_pages_near_depth(pages, depth, depth_tolerance)
            for fact in needle.facts:
                assigned_page = assign_fact(fact, candidates, f"at depth {depth:g}")
                candidates = [page for page in candidates if page is not assigned_page]
    for needle in needles:
        for fact, part in zip(needle.decoys, random.sample((1, PART_COUNT), 2), strict=False):
            assign_fact(fact, [page for page in pages if page.part == part], "with their decoys")

    return [
        Document(
            id=f"page-{page_number:0{len(str(page_count))}}",
            title=page.title,
            text=_render_page(page, filler, random),
            metadata={"part": page.part},
        )
        for page_number, page in enumerate(pages, 1)
    ]


def _find_pages_near_depth(pages: list[_Page], depth: float, tolerance: float) -> list[_Page]:
    """Return the pages centered within `tolerance` of `depth`; at least two, for two-hop facts."""
    distances = sorted(
        (abs((index + 0.5) / len(pages) - depth), index) for index in range(len(pages))
    )
    return [
        pages[index]
        for rank, (distance, index) in enumerate(distances)
        if distance <= tolerance or rank < 2
    ]


def _render_page(page: _Page, filler: FillerGenerator, random: Random) -> str:
    blocks, remaining_tokens = [], page.remaining_tokens
    for fact in page.facts:
        reserved_tokens = _count_block_tokens(filler.build_fact_block(fact, 0))
        for neighbor_count in range(random.randint(2, _MAX_NEIGHBORS), -1, -1):
            block = filler.build_fact_block(fact, neighbor_count)
            if _count_block_tokens(block) - reserved_tokens <= remaining_tokens:
                break
        blocks.append(block)
        remaining_tokens -= _count_block_tokens(block) - reserved_tokens
    # Fill the rest of the page with blocks of decreasing size.
    for max_statements in (_MAX_NEIGHBORS + 1, 3, 2, 1, 1):
        while True:
            block = filler.generate_block(random.randint(max_statements // 2 or 1, max_statements))
            if (block_tokens := _count_block_tokens(block)) > remaining_tokens:
                break
            blocks.append(block)
            remaining_tokens -= block_tokens
    random.shuffle(blocks)
    return "\n\n".join(blocks)


def _count_block_tokens(block: str) -> int:
    """Count the tokens of `block` and of the blank line that follows it."""
    return count_tokens(block) + 1
