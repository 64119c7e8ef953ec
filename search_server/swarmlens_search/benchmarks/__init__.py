"""Benchmarks give a score at once, from a table of trained networks or from a formula."""
