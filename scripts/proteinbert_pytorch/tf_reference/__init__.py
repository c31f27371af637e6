"""Thin calls into the official TensorFlow package. Imports no torch."""
