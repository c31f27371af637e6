"""Devices, processes, progress bars and the fast CPU layers."""
