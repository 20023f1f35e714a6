"""The shape of the config file. It holds only keys that are enforced."""
