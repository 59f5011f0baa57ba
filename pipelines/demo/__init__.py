"""`curate demo`, and the survey that it generates."""
