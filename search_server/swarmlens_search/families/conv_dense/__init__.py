"""The mask paper's networks."""
