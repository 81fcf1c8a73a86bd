"""Inspection: parts pass, fail or go to a person, at rates that are measured on held-out parts."""
