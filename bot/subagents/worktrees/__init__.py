"""A child's git worktree: made when it first runs, handed over as a diff, and removed in the end."""
