"""The sub-commands of `curate`. Each calls one function of `pipelines`, and reports."""
