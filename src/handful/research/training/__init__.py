"""One trainer for every method: recipes in, run folders out."""
