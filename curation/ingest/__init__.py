"""From a folder of files to the frames of the master data set."""
