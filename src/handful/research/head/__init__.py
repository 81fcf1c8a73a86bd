"""Trains the network of the `calibrated` head: `python -m handful.research.head --help`."""
