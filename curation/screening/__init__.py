"""Finds the frames that a person should look at: outliers, duplicates and suspect labels."""
