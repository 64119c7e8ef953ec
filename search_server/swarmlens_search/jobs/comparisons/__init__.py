"""Many searches on equal terms."""
