"""Git: the program for writing, pygit2 for reading."""
