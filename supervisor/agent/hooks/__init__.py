"""The user's hooks, which run at set points of a turn."""
