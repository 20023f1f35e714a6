"""Delegation as transactions: spawning, finishing, handing over and stopping."""
