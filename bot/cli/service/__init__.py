"""`threadwright service`: the gateway or a worker under systemd or launchd."""
