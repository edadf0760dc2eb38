"""Creating, undoing, merging, updating and removing a worktree, each as a journaled operation."""
