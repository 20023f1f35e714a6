"""Programs on this machine: starting them, ending them, and keeping them in a sandbox."""
