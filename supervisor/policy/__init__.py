"""Approvals: whether a tool call runs, asks the user, or is refused. Nothing here does any I/O."""
