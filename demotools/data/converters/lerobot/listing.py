"""Where each episode of a LeRobot dataset lies."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from demotools.format.limits import FormatError

_PLACEHOLDER = re.compile(r"\{(\w+)(?::0?(\d)d)?\}")


@dataclass(frozen=True)
class ListedEpisode:
    index: int
    length: int
    tasks: list[str]
    data: Path
    videos: dict[str, tuple[Path, float]]  # By feature: the file, and the time of the first frame.


def list_episodes(root: Path, info: dict[str, Any]) -> list[ListedEpisode]:
    version = str(info["codebase_version"])
    if not re.fullmatch(r"v[23]\.\d+", version):
        raise FormatError(f"its codebase_version is {version}, and only v2 and v3 are known")
    keys = [key for key, feature in info["features"].items() if feature["dtype"] == "video"]
    is_v2 = version.startswith("v2")

    def numbers(row: dict[str, Any], group: str) -> dict[str, int]:
        if is_v2:
            index = row["episode_index"]
            return {"episode_index": index, "episode_chunk": index // info["chunks_size"]}
        return {name: row[f"{group}/{name}"] for name in ("chunk_index", "file_index")}

    def listed(row: dict[str, Any]) -> ListedEpisode:
        videos = {
            key: (
                _inside(root, info["video_path"], video_key=key, **numbers(row, f"videos/{key}")),
                0.0 if is_v2 else float(row[f"videos/{key}/from_timestamp"]),
            )
            for key in keys
        }
        data = _inside(root, info["data_path"], **numbers(row, "data"))
        return ListedEpisode(row["episode_index"], row["length"], row["tasks"], data, videos)

    rows = _lines(root / "meta/episodes.jsonl") if is_v2 else _tables(root / "meta/episodes")
    rows = list(
        {row["episode_index"]: row for row in rows}.values()
    )  # A resumed recording may repeat one.
    if len(rows) < info["total_episodes"]:
        raise FormatError(f"it lists only {len(rows):,} of its {info['total_episodes']:,} episodes")
    episodes = sorted(map(listed, rows), key=lambda episode: episode.index)
    if not (episodes := [episode for episode in episodes if episode.length > 0]):
        raise FormatError("it lists no episode")
    return episodes


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _tables(folder: Path) -> list[dict[str, Any]]:
    rows = []
    for path in sorted(folder.glob("chunk-*[0-9]/file-*[0-9].parquet")):
        with pq.ParquetFile(path) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
            rows += file.read(names, use_threads=False).to_pylist()
    return rows


def _inside(root: Path, template: str, **values: Any) -> Path:
    """Not `str.format`, which would do whatever the file's template says."""
    path = Path(_PLACEHOLDER.sub(lambda m: str(values[m[1]]).zfill(int(m[2] or 0)), template))
    if path.anchor or ".." in path.parts:
        raise FormatError(f"it names {path}, which is outside its folder")
    return root / path
