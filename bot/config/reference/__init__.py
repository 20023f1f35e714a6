"""Makes the JSON Schema and the manual's list of keys. The running bot never imports this."""
