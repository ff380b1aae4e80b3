"""Local model inference (export, runtime and encoders), and caches for model results."""
