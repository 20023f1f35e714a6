"""Snapshots of the folders that runs change, and taking a run's changes back."""
