"""Batches, losses and the training loop of one MVVT."""
