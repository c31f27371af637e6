"""Paths, safe writing, file formats and downloads."""
