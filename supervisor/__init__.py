"""The one long-lived process, and the only writer of journals."""
