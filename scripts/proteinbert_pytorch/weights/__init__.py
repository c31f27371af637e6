"""The table of weight names, and every weights format, in and out."""
