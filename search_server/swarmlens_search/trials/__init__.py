"""Runs the trials that a plan asks for, within their time and limits."""
