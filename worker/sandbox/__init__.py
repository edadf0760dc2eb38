"""Confinement by the operating system. A step that fails raises `OSError`, so nothing runs unconfined."""
