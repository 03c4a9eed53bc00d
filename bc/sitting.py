"""What `dagger` keeps in its run's folder, so that a later sitting can go on."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from demotools.data.loading import Recording, files_among, load_recordings
from demotools.episode import ActedBy
from demotools.errors import DemotoolsError
from demotools.files import atomic_output, remove_empty, writing
from demotools.format.demo_file import as_paths
from demotools.policy.archive import write_archive
from demotools.policy.io import SavedPolicy, policy_content
from demotools.training.run_files import saved_config

logger = logging.getLogger("demotools.dagger")

LABELS_NAME, _START_NAME, _DEMOS_NAME = "labels.demo", "start_policy.pt", "first_recordings.json"
_EARLIER_FOLDER = "earlier_labels"


class SittingFiles:
    def __init__(self, run: Path) -> None:
        self._run, self.labels = run, run / LABELS_NAME
        self.start, self._demos = run / _START_NAME, run / _DEMOS_NAME

    def require_labels(self, is_resumed: bool, force: bool) -> None:
        if is_resumed and not self.labels.is_file():
            raise DemotoolsError(
                f"{self._run} has no {LABELS_NAME} to go on from. Check --run-id and "
                "--results-dir, or leave out --resume."
            )
        if self.labels.exists() and not (is_resumed or force):
            raise DemotoolsError(
                f"{self.labels} already exists. Add to it with --resume, choose another --run-id, "
                "or start anew with --force."
            )

    def count_labels(self) -> int:
        if not self.labels.is_file():
            return 0
        acted_by = load_recordings(self.labels, keep_sensors=False).acted_by
        return int((acted_by != ActedBy.AGENT).sum())

    def first_recordings(self) -> list[Path]:
        """Those of the last sitting. A run of version 0.1.0 names them only in its config."""
        names: list[Path] = []
        if self._demos.is_file():
            try:
                names = list(map(Path, json.loads(self._demos.read_bytes())))
            except (ValueError, TypeError):
                raise DemotoolsError(
                    f"{self._demos} is damaged. Name the first recordings with --demo."
                ) from None
        elif config := saved_config(self._run):
            sources = (each.behavioral_cloning for each in config.behaviors.values())
            paths = [path for each in sources if each for path in as_paths(each.demo_path)]
            names = [path for path in paths if path.name != LABELS_NAME]
        if missing := [name for name in names if not name.exists()]:
            raise DemotoolsError(
                f"The run in {self._run} also learned from {missing[0]}, which is not there now. "
                "Name the first recordings with --demo."
            )
        return names

    def save(self, demos: list[Recording], start: SavedPolicy | None) -> SavedPolicy | None:
        """Returns the run's own copy of `start`, which outlives the run that it came from."""
        names = [str(path.absolute()) for path in files_among(demos)]
        names += ["demonstrations in memory"] * (len(names) < len(demos))
        with atomic_output(self._demos) as scratch:
            scratch.write_text(json.dumps(names) + "\n")
        if start and start.path != self.start:
            content = policy_content(start.policy, start.behavior, start.trainer_type)
            write_archive(self.start, content)
        return start and replace(start, path=self.start)

    @contextmanager
    def anew(self) -> Iterator[None]:
        """Sets an earlier run's labels aside. A sitting that gathers none leaves all as it was."""
        files = self.labels, self.start, self._demos
        folders = (self._run / _EARLIER_FOLDER / str(number) for number in count(1))
        aside = next(folder for folder in folders if not folder.exists())
        earlier = list(filter(Path.exists, files))
        with writing(self._run):
            for file in earlier:
                aside.mkdir(parents=True, exist_ok=True)
                file.rename(aside / file.name)
        try:
            yield
        finally:
            has_labels = True  # A file that cannot be read is kept.
            with suppress(DemotoolsError):
                has_labels = self.count_labels() > 0
            if not has_labels:
                for file in files:
                    file.unlink(missing_ok=True)
                for file in earlier:
                    (aside / file.name).rename(file)
                remove_empty([aside, aside.parent])
            elif earlier:
                logger.info(f"The earlier run's labels are now in {aside}.")
