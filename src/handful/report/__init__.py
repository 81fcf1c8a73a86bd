"""Evaluation, tables and the HTML report, for the commands and the page alike."""
