"""Accuracy on labelled clips, beside other methods."""
