"""Index storage: shared queries and types, with the SQLite and PostgreSQL backends below."""
