"""Other tools' files, translated into our own settings, rules and conversations."""
