"""A worktree's whole life: what happens to it between turns, each thing as a journaled operation."""
