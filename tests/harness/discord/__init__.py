"""A Discord on loopback, faithful enough for the real discord.py."""
