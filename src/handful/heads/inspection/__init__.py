"""Inspection's head: a frame's patches against those of good parts."""
