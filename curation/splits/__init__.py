"""Splits and folds in which no frame's neighbours lie on another side."""
