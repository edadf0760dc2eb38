"""Which turn runs when, and recovery after a crash."""
