"""Wires the parts into one running process."""
