"""OpenCode's formats: its own files, which we only read, and the same Markdown in our config folder."""
