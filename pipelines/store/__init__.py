"""What is kept on disk: the workspace and its runs."""
