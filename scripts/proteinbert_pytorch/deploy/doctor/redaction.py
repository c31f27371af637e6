"""Takes out of a message what says who a user is, where they work, and what they work on."""

import contextlib
import os
import pwd
import re
import socket
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...files.paths import models_dir

_SECRET = r"token|secret|passw|credential|authorization|api.?key|access.?key|_key\b"
_SHORTEST_SECRET = 4  # shorter values are switches, such as 0 and 1
_SHARED_FOLDERS = ("/usr/", "/dev/", "/etc/", "/lib/", "/lib64/", "/proc/", "/sys/")
_PATTERNS = {
    r"\b[a-zA-Z][\w+.-]*://\S+": "<url>",
    r"[\w.+:-]+@[\w.-]+": "<address>",
    r"\b(10\.\d+|172\.\d+|192\.168)\.\d+\.\d+\b": "<address>",
    r"(?i)\b(bearer|basic) +\S+": r"\1 <secret>",
    rf"(?i)((?:{_SECRET})\w*['\"]? *[=:] *)\S+": r"\1<secret>",
    r"\b[A-Z]{15,}\b": "<sequence>",
    r"/(home|Users)/[^/\s]+": "<home>",
}


def redact(text: str, private_files: Sequence[Path] = ()) -> str:
    for name, value in os.environ.items():
        if re.search(_SECRET, name, re.IGNORECASE) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "<secret>")
    # Known paths go first, and whole, since a pattern cannot tell where one with a space ends.
    for path, label in sorted(_known_paths(private_files), key=lambda pair: -len(pair[0])):
        text = re.sub(rf"(?<![\w>]){re.escape(path)}(?![\w-])", label, text)
    for pattern, replacement in _PATTERNS.items():
        text = re.sub(pattern, replacement, text)
    text = re.sub(r"(?:<[a-z]+>|(?<![\w~]))(?:/[^/\s'\",:;()`]+)+", _without_folders, text)
    for name, label in _names():
        text = re.sub(rf"(?i)(?<![a-z0-9<]){re.escape(name)}(?![a-z0-9])", label, text)
    return text


def _known_paths(private_files: Sequence[Path]) -> Iterator[tuple[str, str]]:
    for file in private_files:
        for form in (file.expanduser().absolute(), file.expanduser(), file.name):
            yield str(form), "<file>"
    folders = {
        "<home>": Path.home(),
        "<models>": models_dir(),
        "<environment>": Path(sys.prefix),
        "<bundle>": Path(__file__).parents[3],
    }
    for label, folder in folders.items():
        if folder != folder.parent and not f"{folder}/".startswith(_SHARED_FOLDERS):
            yield str(folder), label


def _without_folders(found: re.Match[str]) -> str:
    """Keep only the last name of a path, since folders are often named after people."""
    path = found[0]
    if path.startswith(_SHARED_FOLDERS):
        return path
    start = path.partition("/")[0] or "<folder>"
    return f"{start}/{path.rpartition('/')[2]}"


def _names() -> Iterator[tuple[str, str]]:
    host = socket.gethostname()
    users = [os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")]
    with contextlib.suppress(KeyError):  # a container's user may have no name
        users.append(pwd.getpwuid(os.getuid()).pw_name)
    labels = dict.fromkeys([host, host.partition(".")[0]], "<host>")
    labels |= dict.fromkeys(users, "<user>")
    # The fixes speak of these two accounts, which are nobody's own.
    yield from (pair for pair in labels.items() if pair[0] not in ("", "root", "HwHiAiUser"))
