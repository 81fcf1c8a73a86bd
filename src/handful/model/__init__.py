"""The two estimators, their results, the model file and export."""
