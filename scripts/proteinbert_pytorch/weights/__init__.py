"""The official weight format, as NumPy arrays. Imports no framework."""
