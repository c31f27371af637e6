"""Embeds a file's records into another file, in one process or several."""

import contextlib
import itertools
from collections import deque
from pathlib import Path

from .distributed import World
from .embedder import Embedder
from .embedding_files.journal import open_journal
from .embedding_files.writers import Contents, write_embeddings
from .progress import progress


def embed_to_file(embedder: Embedder, contents: Contents, target: Path, world: World) -> None:
    resumable = world.is_main and target.suffix.lower() != ".npz"
    with open_journal(target, contents) if resumable else contextlib.nullcontext() as journal:
        n_done = world.gather(journal.n_done if journal else 0)[0]
        seqs = itertools.islice(contents.records.sequences(), n_done, None)
        with progress(len(contents.records.ids), "proteins", initial=n_done) as bar:
            embeddings = embedder.stream(seqs, bar.update)
            if journal:
                journal.extend(embeddings)
                embeddings = journal.embeddings()
            if world.is_main:
                write_embeddings(target, contents, embeddings)
            else:
                deque(embeddings, maxlen=0)
