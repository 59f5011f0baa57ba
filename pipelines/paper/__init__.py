"""The paper's experiments: `curate study` and `curate pretrain`."""
