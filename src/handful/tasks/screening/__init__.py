"""Classification for fixed cameras, which calls a frame empty only at a stated miss rate."""
