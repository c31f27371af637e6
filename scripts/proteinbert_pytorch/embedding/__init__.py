"""Runs a model over many proteins: embeddings, predictions and mutation scans."""
