"""Dense search with pgvector."""

import logging

from gatekeeper.errors import StoreError
from gatekeeper.inference.runtime import FloatArray
from gatekeeper.storage.postgres.database import PostgresDatabase
from gatekeeper.storage.records import ChunkIdSet, Space
from gatekeeper.storage.vectors import pack_vector, unpack_vectors

MAX_EXACT_VECTORS = 30_000
"""A space or a filtered subset with up to this many vectors is searched exactly."""
_MAX_HNSW_DIMENSIONS = 4_000
logger = logging.getLogger(__name__)


class PostgresVectorIndex:
    """A `VectorIndex` for one `space` of `database`: exact while small, then an HNSW index."""

    def __init__(self, database: PostgresDatabase, space: Space) -> None:
        self._database = database
        self._space_condition = f"space = {space.value}"
        self._index_name = f"vectors_{space.name.lower()}"

    def search_nearest(
        self,
        query_vector: FloatArray,
        limit: int,
        allowed_ids: ChunkIdSet | None,
        *,
        use_faiss: bool = False,
    ) -> list[tuple[int, float]]:
        """Return up to `limit` `(chunk_id, similarity)` pairs in `allowed_ids`, best first."""
        if allowed_ids is None or len(allowed_ids) > MAX_EXACT_VECTORS:
            expression = self._build_index_expression(len(query_vector))
            hits = self._search_by_expression(expression, query_vector, limit, allowed_ids)
            # An HNSW scan stops early if few allowed vectors are near the query.
            if len(hits) == limit:
                return hits
        return self._search_by_expression("vector", query_vector, limit, allowed_ids)

    def update_approximate_index(self, *, purge: bool = False) -> None:
        """Build the HNSW index once the space is large.

        PostgreSQL maintains it from then on, so `purge` has no effect.
        """
        is_valid_sql = "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(?)"
        if self._database.fetch_value(is_valid_sql, self._index_name):
            self._database.pgvector.warn_if_unsafe()
            return
        sql = f"SELECT vector FROM vectors WHERE {self._space_condition} OFFSET ? LIMIT 1"
        if sample_vector := self._database.fetch_value(sql, MAX_EXACT_VECTORS):
            dimensions = unpack_vectors([sample_vector]).shape[1]
            try:
                if dimensions <= _MAX_HNSW_DIMENSIONS:
                    self._build_hnsw_index(dimensions)
            except StoreError as error:
                logger.warning("Cannot build the HNSW index, so search is slower. %s", error)

    def _build_hnsw_index(self, dimensions: int) -> None:
        logger.info("Building the HNSW index %s.", self._index_name)
        self._database.pgvector.warn_if_unsafe()
        operator_class = f"{self._database.pgvector.schema}.halfvec_ip_ops"
        for statement in (
            "SET maintenance_work_mem = '512MB'",
            # Parallel workers would need that much shared memory, which containers seldom have.
            "SET max_parallel_maintenance_workers = 0",
            # An interrupted build leaves an invalid index.
            f"DROP INDEX CONCURRENTLY IF EXISTS {self._index_name}",
            f"CREATE INDEX CONCURRENTLY {self._index_name} ON vectors USING hnsw "
            f"({self._build_index_expression(dimensions)} {operator_class}) "
            f"WHERE {self._space_condition}",
        ):
            self._database.execute(statement)

    def _build_index_expression(self, dimensions: int) -> str:
        """Return the expression that a query must order by to use the HNSW index."""
        return f"(vector::{self._database.pgvector.schema}.halfvec({dimensions}))"

    def _search_by_expression(
        self, expression: str, query_vector: FloatArray, limit: int, allowed_ids: ChunkIdSet | None
    ) -> list[tuple[int, float]]:
        database = self._database
        id_condition, parameters = database.build_id_condition("chunk", allowed_ids)
        # <#> is the negative inner product.
        sql = (
            f"SELECT chunk, {expression} OPERATOR({database.pgvector.schema}.<#>) ? FROM vectors "
            f"WHERE {self._space_condition}{id_condition} ORDER BY 2 LIMIT ?"
        )
        query_parameter = database.adapt_vector(pack_vector(query_vector))
        rows = database.execute(sql, query_parameter, *parameters, limit)
        rows.sort(key=lambda row: (row[1], row[0]))
        return [(chunk_id, -distance) for chunk_id, distance in rows]
