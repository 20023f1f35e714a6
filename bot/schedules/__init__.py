"""Scheduled jobs: when they are due, who may control them, and their firings."""
