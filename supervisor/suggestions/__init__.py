"""Changes to the settings that the journals suggest. None is made until the user accepts it."""
