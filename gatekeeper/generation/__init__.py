"""The last pipeline stage: generates an answer from the context and resolves its citations."""
