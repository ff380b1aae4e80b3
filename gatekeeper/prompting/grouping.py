"""Group the shown sentences of a region into passages."""

from collections.abc import Sequence
from itertools import pairwise

from gatekeeper.chunking.region import Region
from gatekeeper.scoring.selection_types import ScoredRegion


def group_passages(
    scored_region: ScoredRegion, indexes: Sequence[int]
) -> list[tuple[tuple[int, ...], list[int]]]:
    """Split the shown sentences at the gaps between sections, so that each part gets its label.

    Args:
        scored_region: The region with its selected chunks.
        indexes: The shown sentences, in ascending order.

    Returns:
        The sentences of each passage, and the ranks of the selected chunks that it shows, best
        first. If it shows none, the rank is that of the chunk whose neighbours it shows.
    """
    region, selected = scored_region.region, scored_region.selected
    members = region.member_indexes
    last_selected = max(
        (members[index] for index in indexes if members[index] in selected), default=-1
    )
    groups: list[tuple[list[int], set[int]]] = []
    for previous, index in pairwise([-1, *indexes]):
        # Every passage needs a selected chunk, since that gives it its score.
        can_split = groups and groups[-1][1] and members[index] <= last_selected
        if not groups or (can_split and _is_passage_boundary(region, previous, index)):
            groups.append(([], set()))
        groups[-1][0].append(index)
        if members[index] in selected:
            groups[-1][1].add(selected[members[index]][0])
    best_rank = min(rank for rank, _ in selected.values())
    return [(tuple(group), sorted(ranks or {best_rank})) for group, ranks in groups]


def _is_passage_boundary(region: Region, previous: int, index: int) -> bool:
    if index == previous + 1:
        return False
    if headings := region.get_headings(index):
        return headings != region.get_headings(previous)
    skips_chunk = region.member_indexes[index] > region.member_indexes[previous] + 1
    return skips_chunk and any(region.starts_unit[previous + 1 : index + 1])
