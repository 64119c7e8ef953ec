"""Small residual networks with a modern training recipe."""
