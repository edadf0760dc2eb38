"""Settings, keys and trust."""
