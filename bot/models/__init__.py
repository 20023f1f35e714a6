"""One small streaming interface over the model providers."""
