"""Discord: the client, who is heard, and posting."""
