"""Frozen pretrained networks, with a linear head on several kinds of their features."""
