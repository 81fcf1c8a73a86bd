"""Trains the network of the `calibrated` head: `python -m tools.head_training --help`."""
