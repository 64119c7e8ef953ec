"""A search from its request to its model."""
