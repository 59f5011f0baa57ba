"""From frames on disk to tokens, for training and predicting alike."""
