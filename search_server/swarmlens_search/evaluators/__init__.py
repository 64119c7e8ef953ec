"""Evaluators turn the proposals of a plan into scored trials."""
