"""Files that go between the user's checkout and a worktree, without a commit."""
