"""A scripted model behind chat completions, Responses and Anthropic Messages."""
