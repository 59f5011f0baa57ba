"""`python -m pipelines` is `curate`."""

from pipelines.cli import main

main()
