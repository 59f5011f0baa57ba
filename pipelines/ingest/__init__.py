"""The steps that bring frames in: extracting, labelling and importing."""
