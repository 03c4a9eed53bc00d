"""A summary as a terminal shows it."""

from collections.abc import Iterator
from typing import Any

_BAR_WIDTH = 30
_MOST_CHOICES_SHOWN = 12


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def render_summary(summary: dict[str, Any]) -> str:
    files = summary["files"]
    title = files[0] + (f" and {len(files) - 1} more" if len(files) > 1 else "")
    lines = [title, *(f"  {label:<14}{text}" for label, text in _rows(summary))]
    return "\n".join(map(printable, lines))


def _rows(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    endings = ", ".join(f"{count:,} {name}" for name, count in summary["endings"].items() if count)
    yield "behavior", summary["behavior"]
    yield "episodes", f"{summary['episodes']:,} ({endings or 'the recording is empty'})"
    yield "steps", f"{summary['steps']:,}"
    if summary["steps"]:
        yield "return", spread(summary, "_return")
        yield "length", spread(summary, "_length")
    for index, sensor in enumerate(summary["observations"]):
        kind = "goal " * sensor["goal"] + sensor["kind"]
        shape = "x".join(map(str, sensor["shape"]))
        yield f"sensor {index}", f"{kind} {shape}  {sensor['name']}".rstrip()
    for index, figures in enumerate(summary["continuous_actions"]):
        yield f"continuous {index}", spread(figures)
    for index, branch in enumerate(summary["discrete_actions"]):
        yield f"branch {index}", f"{len(branch['counts'])} choices"
        yield from (("", line) for line in _histogram(branch, max(summary["steps"], 1)))


def spread(figures: dict[str, Any], suffix: str = "") -> str:
    mean, std, low, high = (
        _number(figures[name + suffix]) for name in ("mean", "std", "min", "max")
    )
    return f"mean {mean}, std {std}, from {low} to {high}"


def _number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _histogram(branch: dict[str, Any], steps: int) -> Iterator[str]:
    counts = branch["counts"]
    shown = list(range(len(counts)))
    if len(shown) > _MOST_CHOICES_SHOWN:
        commonest = sorted(shown, key=lambda choice: -counts[choice])[:_MOST_CHOICES_SHOWN]
        shown = sorted(choice for choice in commonest if counts[choice])
    for choice in shown:
        share = counts[choice] / steps
        bar = "#" * round(share * _BAR_WIDTH)
        yield f"{choice:>3} {counts[choice]:>9,} {share:>6.1%} {bar}".rstrip()
    remarks = {
        "on other choices": sum(counts) - sum(counts[choice] for choice in shown),
        "outside the branch": branch["out_of_range"],
        "forbidden by the mask": branch["masked"],
    }
    yield from (f"    {count:>9,} {remark}" for remark, count in remarks.items() if count)
