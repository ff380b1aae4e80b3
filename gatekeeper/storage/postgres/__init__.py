"""The PostgreSQL backend, with pgvector. Several servers can share one index."""
