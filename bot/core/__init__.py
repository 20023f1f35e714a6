"""The vocabulary that all other parts share. Nothing here does I/O."""
