"""Writes the accuracy and speed pages of the manual from the result files."""
