"""Asking a person before a call runs. The question is a row, so waiting for the answer costs nothing."""
