"""The records of the API, and the clients that reach the two servers."""
