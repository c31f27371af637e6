"""Finds what is wrong with a machine. Only its trial, in a process of its own, imports torch."""
