"""Confinement by the operating system. Every step raises `OSError` if it fails, so nothing runs unconfined."""
