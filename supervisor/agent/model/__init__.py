"""Requests to a model: instructions, routing, retries and compaction."""
