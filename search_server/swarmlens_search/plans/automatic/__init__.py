"""The default search, which chooses among frozen, fine-tuned and from-scratch networks."""
