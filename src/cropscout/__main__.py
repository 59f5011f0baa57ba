"""`python -m cropscout` is `curate`."""

from cropscout.pipelines.cli.main import main

main()
