from gatekeeper.chunking.chunk import Chunk
from gatekeeper.evaluation.neighbours import rank_with_neighbours


def make_chunk(position, heading="A", source="manual.md"):
    return Chunk(source, "", (heading,), "text", (), 1, 1, True, position)


def test_rank_with_neighbours_decays_faster_backward_and_stops_at_four_chunks():
    chunks = [make_chunk(position) for position in range(13)]
    ranking = rank_with_neighbours([chunks[6]], [chunks[6]], [*chunks, make_chunk(7, source="b")])
    assert [chunk.position for chunk in ranking] == [6, 7, 8, 5, 9, 10, 4, 3, 2]
    assert {chunk.source for chunk in ranking} == {"manual.md"}


def test_rank_with_neighbours_reduces_weight_across_heading():
    chunks = [make_chunk(0), make_chunk(1), make_chunk(2, "B")]
    ranking = rank_with_neighbours([chunks[1]], [chunks[1]], chunks)
    assert [chunk.position for chunk in ranking] == [1, 0, 2]


def test_rank_with_neighbours_fuses_reranker_and_hybrid_ranks():
    first, second, third, fourth = (make_chunk(0, source=source) for source in "abcd")
    ranking = rank_with_neighbours(
        [first, second, third, fourth], [second, third, fourth, first], []
    )
    assert ranking == [second, first, third, fourth]
