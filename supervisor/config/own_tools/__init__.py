"""The tools that a user writes. Finding and describing one runs none of its code."""
