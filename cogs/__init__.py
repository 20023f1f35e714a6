"""discord.py cogs. Each acknowledges, makes one call into `bot`, and renders."""
