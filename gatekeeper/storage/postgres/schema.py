"""The PostgreSQL schema. It mirrors the SQLite schema, with a postings table instead of FTS5."""

from gatekeeper.storage.database import FORMAT

SCHEMA = "gatekeeper"
TABLES = ("facts", "documents", "metadata", "chunks", "vectors", "staged", "postings", "totals")
_TEXT_TYPE = 'text COLLATE "C"'
_CHUNK_COLUMNS = f"""
    ordinal bigint NOT NULL, digest bytea NOT NULL, part {_TEXT_TYPE}, text {_TEXT_TYPE} NOT NULL,
    layout bytea NOT NULL, terms {_TEXT_TYPE} NOT NULL"""
TERM_ID_SQL = "('x' || token)::bit(40)::bigint"
"""Converts the column `token`, a term hash of ten hex digits, to an integer."""
TERM_COUNT_SQL = "(octet_length(terms) + 1) / 11"
"""Counts a chunk's terms: each hash takes ten digits and a space."""


def build_schema_sql(pgvector_schema: str) -> str:
    """Return the SQL that creates an index. `pgvector_schema` is the extension's quoted schema."""
    return f"""
CREATE TABLE facts (name {_TEXT_TYPE} PRIMARY KEY, value {_TEXT_TYPE} NOT NULL);
INSERT INTO facts VALUES ('format', '{FORMAT}'), ('generation', gen_random_uuid());
CREATE TABLE documents (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id {_TEXT_TYPE} UNIQUE NOT NULL,
    title text NOT NULL, origin text NOT NULL, recipe text NOT NULL, digest text NOT NULL,
    size bigint NOT NULL, stamp text NOT NULL, problem text NOT NULL);
CREATE TABLE metadata (
    document bigint REFERENCES documents ON DELETE CASCADE, name {_TEXT_TYPE}, value {_TEXT_TYPE},
    PRIMARY KEY (document, name));
-- Unlike a B-tree, SP-GiST accepts values of any length.
CREATE INDEX metadata_by_value ON metadata USING spgist (value);
CREATE TABLE chunks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    document bigint NOT NULL REFERENCES documents ON DELETE CASCADE, {_CHUNK_COLUMNS},
    UNIQUE (document, ordinal));
CREATE INDEX chunks_with_part ON chunks (document) WHERE part IS NOT NULL;
CREATE TABLE vectors (
    chunk bigint REFERENCES chunks ON DELETE CASCADE, space smallint, meaning bytea,
    vector {pgvector_schema}.halfvec NOT NULL, PRIMARY KEY (chunk, space));
CREATE INDEX vectors_by_space ON vectors (space);
CREATE INDEX vectors_by_meaning ON vectors (meaning);
CREATE TABLE staged (
    document {_TEXT_TYPE}, {_CHUNK_COLUMNS}, space smallint NOT NULL, meaning bytea NOT NULL,
    vector {pgvector_schema}.halfvec NOT NULL, PRIMARY KEY (document, ordinal));
-- The planner's statistics would keep samples of removed text.
ALTER TABLE chunks
    ALTER text SET STATISTICS 0, ALTER layout SET STATISTICS 0, ALTER terms SET STATISTICS 0;
ALTER TABLE staged
    ALTER text SET STATISTICS 0, ALTER layout SET STATISTICS 0, ALTER terms SET STATISTICS 0;

CREATE TABLE postings (
    term bigint, chunk bigint, occurrences integer NOT NULL, length integer NOT NULL,
    PRIMARY KEY (term, chunk) INCLUDE (occurrences, length));
CREATE TABLE totals (chunks bigint NOT NULL, tokens bigint NOT NULL);
INSERT INTO totals VALUES (0, 0);
CREATE FUNCTION forget_keywords() RETURNS trigger LANGUAGE plpgsql
SET search_path = {SCHEMA} AS $$
DECLARE removed_chunk record;
BEGIN
    FOR removed_chunk IN SELECT id, terms FROM removed LOOP
        DELETE FROM postings WHERE chunk = removed_chunk.id AND term = ANY (
            ARRAY(SELECT {TERM_ID_SQL} FROM string_to_table(removed_chunk.terms, ' ') AS token));
    END LOOP;
    IF FOUND THEN
        UPDATE totals SET (chunks, tokens) =
            (SELECT chunks - count(*), tokens - sum({TERM_COUNT_SQL}) FROM removed);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER chunks_removed AFTER DELETE ON chunks REFERENCING OLD TABLE AS removed
    FOR EACH STATEMENT EXECUTE FUNCTION forget_keywords();
"""
