"""The agent loop, and the requests that it sends."""
