"""The journal, which is the truth, and the projections that are derived from it."""
