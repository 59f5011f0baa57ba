"""The frozen, pre-trained network that turns pixels into tokens, and its int8 form."""
