"""What all parts of a running turn share."""
