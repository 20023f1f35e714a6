"""A session's history, mailbox and posts, as parts of a transaction."""
