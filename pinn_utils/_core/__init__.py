"""Validation, formatting, precision, tracing and compilation: nothing specific to equations."""
