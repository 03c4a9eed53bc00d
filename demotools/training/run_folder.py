"""The rules of a run's folder: who may write to it, and when an earlier run gives way."""

import logging
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from demotools.errors import DemotoolsError
from demotools.files import StrPath, atomic_output, remove_empty, require_distinct, writing
from demotools.locks import owning
from demotools.policy.paths import CHECKPOINT_NAME, CLONE_FOLDER, folder_name
from demotools.training.run_files import (
    CONFIG_NAME,
    STATUS_PATH,
    files_of_run,
    holds_trained_policy,
)

logger = logging.getLogger(__name__)

_LOCK_NAME, _REPLACED_NAME, _UNFINISHED_NAME = ".lock", ".replaced", ".unfinished"


class RunFolder:
    """Under `force`, an earlier run stays in place until the new one saves a trained policy.

    It then waits in `.replaced` until a run is complete, however many others are stopped first.
    """

    def __init__(
        self, results_dir: StrPath, run_id: str, *, resume: bool = False, force: bool = False
    ) -> None:
        if not Path(run_id).parts or Path(run_id).anchor or ".." in Path(run_id).parts:
            raise DemotoolsError(
                f"The run id '{run_id}' is no folder name. Use one like 'first-try'."
            )
        self.path, self._resume, self._force = Path(results_dir, run_id), resume, force
        self._replaced = self._aside = self.path / _REPLACED_NAME
        self._behaviors: list[str] = []
        self._earlier: set[Path] = set()
        self._set_aside: dict[Path, Path] = {}  # Each file's place before it was moved.
        self._saved_config = ""

    def behavior_folder(self, behavior: str) -> Path:
        return self.path / folder_name(behavior)

    def require_usable(self) -> None:
        patterns = f"*/{CHECKPOINT_NAME}", f"*/{CLONE_FOLDER}/{CHECKPOINT_NAME}"
        if self._resume and not any(any(self.path.glob(pattern)) for pattern in patterns):
            raise DemotoolsError(
                f"{self.path} holds no checkpoint to resume. Check --run-id and --results-dir, "
                "or start the run without --resume."
            )
        if self._resume or self._force:
            return
        subfolders = [folder.name for folder in self.path.glob("*/")]
        if files_of_run(self.path, subfolders) or any(self.path.glob("*.onnx")):
            raise DemotoolsError(
                f"{self.path} already holds a run. Pass --force to replace it, choose another "
                "--run-id, or continue it with `train --resume`."
            )

    def require_kept(self, inputs: Iterable[Path], behavior: str) -> None:
        """Refuse to replace a file that the run starts from."""
        if self._force and not self._resume:
            earlier = self._earlier if self._behaviors else files_of_run(self.path, [behavior])
            require_distinct(earlier, inputs)

    @contextmanager
    def locked(self) -> Iterator["RunFolder"]:
        refusal = f"Another run is using {self.path}. Wait for it, or choose another --run-id."
        with owning(self.path, self.path / _LOCK_NAME, refusal):
            self.require_usable()
            yield self

    def begin(self, behaviors: Collection[str]) -> None:
        """Comes before the first file of these behaviors is written."""
        if not (self._behaviors or self._resume):
            self._earlier = files_of_run(self.path, behaviors)
        self._behaviors += behaviors

    @property
    def is_new(self) -> bool:
        """Whether it holds no policy that its configuration.yaml must stay true of."""
        return not (self._resume or self._earlier)

    @property
    def keeps_earlier_run(self) -> bool:
        return bool(self._earlier)

    def admit(self, config: str, is_trained: bool) -> bool:
        """Whether a policy may be saved now. If so, the folder is ready for it and has `config`."""
        if self._earlier:
            is_worth_keeping = holds_trained_policy(self._earlier)
            if is_worth_keeping and not is_trained:
                return False
            with writing(self.path):
                self._set_earlier_run_aside(is_worth_keeping)
        if config != self._saved_config:
            with atomic_output(self.path / CONFIG_NAME) as scratch:
                scratch.write_text(config, encoding="utf-8")
            self._saved_config = config
        return True

    def _set_earlier_run_aside(self, is_worth_keeping: bool) -> None:
        if is_worth_keeping and self._replaced.exists():  # The earlier run never finished.
            self._aside = self._replaced / _UNFINISHED_NAME
            shutil.rmtree(self._aside, ignore_errors=True)
        # The config goes last, so that no policy is ever left without it.
        for file in sorted(self._earlier, key=lambda path: path.name == CONFIG_NAME):
            if is_worth_keeping:
                target = self._aside / file.relative_to(self.path)
                target.parent.mkdir(parents=True, exist_ok=True)
                file.rename(target)
                self._set_aside[target] = file
            else:
                file.unlink(missing_ok=True)
        self._remove_folders_of(self._earlier - {self.path / STATUS_PATH})
        self._earlier = set()

    def end(self, is_complete: bool) -> None:
        """A run that saved no policy takes its other files back, and restores the earlier run."""
        written = files_of_run(self.path, self._behaviors) - self._earlier
        has_policy = any(file.suffix == ".pt" for file in written)
        if self._behaviors and (self._earlier or not has_policy):
            for file in written:
                file.unlink()
            self._remove_folders_of(written)
            for aside, place in self._set_aside.items():
                place.parent.mkdir(parents=True, exist_ok=True)
                self._earlier.add(aside.rename(place))
            if self._set_aside:
                shutil.rmtree(self._aside)
        if self._earlier:
            logger.warning(f"No trained policy was saved, so {self.path} keeps its earlier run.")
        elif is_complete:
            shutil.rmtree(self._replaced, ignore_errors=True)
        elif self._replaced.exists() and self._saved_config:
            logger.info(f"The earlier run stays in {self._aside} until this one is complete.")

    def _remove_folders_of(self, files: Iterable[Path]) -> None:
        remove_empty(sorted({file.parent for file in files} - {self.path}, reverse=True))
