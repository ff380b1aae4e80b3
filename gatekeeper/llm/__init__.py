"""Access to OpenAI-compatible model servers: endpoints, the chat client, retries and prices."""
