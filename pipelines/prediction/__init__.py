"""`curate predict`: scores a folder, and maps what it shows."""
