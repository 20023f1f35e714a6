"""Threadwright: everything between the cogs and the store."""
