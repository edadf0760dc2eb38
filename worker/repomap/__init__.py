"""The repository map: what each file defines and uses, and which files matter for a question."""
