"""One handler for each tool, and the steps that every call goes through."""
