"""Immutable, content-addressed manifests of whole worktrees."""
