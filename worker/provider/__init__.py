"""Talking to a model server. Start at `wire.py`, then `client.py`."""
