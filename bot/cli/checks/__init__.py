"""What `setup` and `doctor` both try. Each check gives findings, and prints nothing."""
