"""Arrays and tensors: the MVVT, its backbone, tiling, losses, metrics, trainer and detector."""
