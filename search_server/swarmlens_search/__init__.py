"""The search server: designs, trains, scores and exports classifiers."""
