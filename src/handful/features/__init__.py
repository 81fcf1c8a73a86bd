"""Samples to features: reading, the cache, and the encoder on whole frames or on tiles."""
