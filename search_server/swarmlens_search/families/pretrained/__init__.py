"""A frozen pretrained network, with a linear head on several kinds of its features."""
