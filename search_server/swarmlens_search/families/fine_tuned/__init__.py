"""A pretrained network that is trained further, with a learning rate for each of its stages."""
