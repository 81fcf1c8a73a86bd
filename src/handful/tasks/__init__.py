"""What a model is for. Each task names its featurizer, head and rule, and brings its own metrics and words."""
