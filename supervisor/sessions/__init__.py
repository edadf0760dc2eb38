"""Sessions as the running service holds them."""
