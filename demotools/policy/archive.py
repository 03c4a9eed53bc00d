"""Files of tensors and plain values, read without running any code from them."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from demotools.errors import DemotoolsError
from demotools.file_kinds import other_kind
from demotools.files import atomic_output

POLICY_FORMAT, CHECKPOINT_FORMAT = "demotools policy", "demotools checkpoint"
VERSIONS = {POLICY_FORMAT: 2, CHECKPOINT_FORMAT: 3}


def with_header(file_format: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"format": file_format, "version": VERSIONS[file_format], **content}


def write_archive(path: Path, content: dict[str, Any]) -> None:
    with atomic_output(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # What torch makes of a failed write.
            raise OSError("the write failed") from error


def read_archive(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > path.stat().st_size:
                raise ValueError("our archives are not compressed")
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (FileNotFoundError, PermissionError) as error:
        raise DemotoolsError(f"{path} cannot be read: {error.strerror}.") from None
    except MemoryError:
        raise
    except Exception as error:  # On bad bytes, torch's unpickler raises errors of every type.
        raise damaged(path) from error
    if not is_from_mlagents(content):
        require_known_version(path, content)
    return content


def is_from_mlagents(content: Any) -> bool:
    return isinstance(content, dict) and {"Policy", "global_step"} <= content.keys()


def require_known_version(path: Path, content: Any) -> None:
    with expecting_structure(path):
        if not isinstance(content, dict):
            raise TypeError("no dict")
        is_newer = content["version"] > (known := VERSIONS[content["format"]])
    if is_newer:
        kind = content["format"].removeprefix("demotools ")
        raise DemotoolsError(
            f"{path} has {kind} format {content['version']}, and this demotools reads up to "
            f"{known}. Upgrade demotools."
        )


@contextmanager
def expecting_structure(path: Path) -> Iterator[None]:
    """For code that only picks an archive's content apart."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path) from error


def damaged(path: Path) -> DemotoolsError:
    return DemotoolsError(
        other_kind(path, "a checkpoint or a policy file")
        or f"{path} is damaged, or is no checkpoint or policy of demotools or ML-Agents. "
        "Name a run's folder, or one of the numbered checkpoints in it."
    )
