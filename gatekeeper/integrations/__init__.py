"""Adapters for Haystack, LangChain, LlamaIndex and MCP. Each requires the extra of its name."""
