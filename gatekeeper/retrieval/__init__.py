"""The retrieval stage: hybrid search, second-pass searches, and the context cache."""
