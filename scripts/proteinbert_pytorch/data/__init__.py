"""Tokens, sequence files, embedding files and downloads. Imports no framework."""
