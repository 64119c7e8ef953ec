"""Storing, checking and splitting labelled images."""
