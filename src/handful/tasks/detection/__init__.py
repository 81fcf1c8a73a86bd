"""Detection: find, name and count the objects in a frame."""
