"""What the bootstrap and the package builds share. It uses the standard library alone."""
