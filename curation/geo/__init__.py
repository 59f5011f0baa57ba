"""From a pixel to the ground: cameras, alignment, spots and map files."""
