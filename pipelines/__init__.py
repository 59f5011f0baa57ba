"""The steps, which join curation and the model. `cropscout` exports each as a function."""
