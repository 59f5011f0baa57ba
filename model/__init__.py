"""Arrays and tensors: the MVVT, its trunk, tiling, losses, metrics, trainer and detector."""
