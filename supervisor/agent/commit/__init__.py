"""Committing a turn's changes, and taking over what its commands did with Git."""
