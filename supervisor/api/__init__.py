"""One handler for each request of a client."""
