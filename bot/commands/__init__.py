"""Each chat command, written once. A command returns data; its caller renders it."""
