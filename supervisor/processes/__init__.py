"""Every process that the supervisor starts."""
