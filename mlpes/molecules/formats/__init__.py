"""One module for each format of geometry file. Each gives a `Source`."""
