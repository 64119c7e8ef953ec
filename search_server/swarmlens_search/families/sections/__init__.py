"""The bees paper's networks."""
