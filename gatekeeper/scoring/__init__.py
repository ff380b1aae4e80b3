"""Score candidate chunks for relevance and pick their facts, locally or with a language model."""
