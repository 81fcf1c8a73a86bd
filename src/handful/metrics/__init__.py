"""Figures about a model, as values. Their wording is in `handful.report`."""
