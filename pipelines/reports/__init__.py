"""Figures from scored frames, and the HTML pages."""
