"""`curate review-outliers`, with its App and its check of the labels."""
