"""Acts on what is stored: starts runs, commits their steps, sends the outbox, keeps deadlines."""
