"""Searches and comparisons, from their request to their result."""
