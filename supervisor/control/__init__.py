"""The control socket, and the answer to each request."""
