"""The tools that a model can call, a file per family."""
