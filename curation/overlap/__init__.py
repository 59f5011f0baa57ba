"""Which frames show the same ground, from their pixels alone."""
