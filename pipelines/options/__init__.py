"""One record of options for each step. Its command and its Python function are made from it."""
