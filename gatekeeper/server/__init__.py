"""The HTTP API, the OpenAI-compatible proxy and the web page: thin layers over the pipeline."""
