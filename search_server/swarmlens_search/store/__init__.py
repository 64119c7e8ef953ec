"""What is known of each search, in memory and on disk."""
