"""The command line, and what the scripts share with it."""
