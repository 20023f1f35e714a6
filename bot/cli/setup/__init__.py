"""`threadwright setup`: from nothing to a bot that answers."""
