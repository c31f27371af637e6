"""Reads and cleans proteins and variants."""
