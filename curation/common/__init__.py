"""Plumbing that knows nothing of frames: files, tables, threads, errors and wording."""
