"""Embeddings on disk: the finished file, and the journal of an unfinished one."""
