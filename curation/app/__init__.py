"""The FiftyOne App: its private database, its data sets, and saving what people decide."""
