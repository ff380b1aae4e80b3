"""Measure compression: tokens saved, values lost, and the cost of whole conversations."""
