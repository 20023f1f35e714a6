"""Times the real bot process against the loopback Discord and the scripted model of the tests."""
