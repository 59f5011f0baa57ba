"""Spray maps, from the patches that a prediction found."""
