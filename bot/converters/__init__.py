"""Pages, documents and images. A few bytes of each can take gigabytes, so a capped process converts them."""
