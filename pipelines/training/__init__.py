"""`curate train`, and the plan, train and score steps that evaluation and studies share."""
