"""A workspace's frames as the later steps take them: screened, labelled and split."""
