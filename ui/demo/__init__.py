"""The demo: a sample repository and a scripted model, in front of the real service."""
