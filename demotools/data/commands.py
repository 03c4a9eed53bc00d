"""Whole commands for advice and for the report, which a user can paste as they are."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

SHELL = "PowerShell" if sys.platform == "win32" else "sh"
_MAX_NAMED_FILES = 40


def editing_command(
    name: str, suffix: str, given: Sequence[Path], files: Sequence[Path], flags: Sequence[str]
) -> dict[str, str]:
    """For each shell, a command that writes a changed copy of the recordings.

    `given` are the paths as the user named them. The command names their `files`, so that it means
    the same episodes after a folder has gained another. Its output lies in none of those folders.
    """
    first, folders = given[0].resolve(), [each.resolve() for each in given if each.is_dir()]
    output = Path(f"{first.name if first.is_dir() else first.stem}-{suffix}.demo")
    while output.resolve().parent in folders and output.resolve().parent.name:
        output = ".." / output
    named = files if 0 < len(files) <= _MAX_NAMED_FILES else given
    # A name that starts with a dash would be read as a flag.
    *inputs, written = ("./" * str(each).startswith("-") + str(each) for each in (*named, output))
    words = ["demotools", name, *inputs, "-o", written, *flags]
    return {"sh": shlex.join(words), "PowerShell": " ".join(map(_powershell_word, words))}


def _powershell_word(word: str) -> str:
    if re.fullmatch(r"[\w./\\:-]+", word, re.ASCII):
        return word
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
