"""`curate evaluate`: figures on other labelled frames, or by cross-validation."""
