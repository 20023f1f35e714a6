"""`threadwright agent`: one turn, for scripts."""
