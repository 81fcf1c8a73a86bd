"""The review of a source with boxes, or of a folder in which they are yet to be drawn."""
