"""Plans decide which trials to run, and at what effort."""
