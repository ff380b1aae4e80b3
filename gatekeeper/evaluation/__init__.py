"""Evaluate the pipeline against baselines, on generated or user-labelled question sets."""
