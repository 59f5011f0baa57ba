"""Pixels and their metadata: decoding, EXIF, video, second views and overlays."""
