"""Large jobs: streaming, sorting, resuming, Ray."""
