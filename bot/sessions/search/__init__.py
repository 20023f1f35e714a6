"""Finding what was said, for the tool, the chat command and the command line alike."""
