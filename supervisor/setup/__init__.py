"""The first run, `doctor`, and requests to a model outside any turn."""
