"""The SQLite backend: a directory with a SQLite database and FAISS files derived from it."""
