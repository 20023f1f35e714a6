"""A scripted model behind OpenAI's chat-completions API."""
