"""Finds and names the objects in a frame."""
