"""Classification scores, and the scoring of a served model."""
