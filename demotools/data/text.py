"""Results as a terminal shows them."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

_BAR_WIDTH = 30
_MAX_CHOICES_SHOWN = 12
_MAX_GAPS_SHOWN = 10


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def index_ranges(indices: Iterable[int], separator: str = ", ", limit: int | None = None) -> str:
    """Rising indices as "0, 3, 5-9", with at most so many parts."""
    runs = [
        [index for _, index in run]
        for _, run in groupby(enumerate(indices), lambda each: each[1] - each[0])
    ]
    shown = separator.join(f"{run[0]}{f'-{run[-1]}' * (len(run) > 1)}" for run in runs[:limit])
    left = sum(map(len, runs[limit:])) if limit else 0
    return shown + f" and {left:,} more" * bool(left)


def render_summary(summary: dict[str, Any]) -> str:
    files = summary["files"]
    title = "".join(files[:1]) + (f" and {len(files) - 1} more" if len(files) > 1 else "")
    lines = [title, *(f"  {label:<14}{text}" for label, text in _rows(summary))]
    if listed := summary.get("episode_list"):
        lines += ["", f"  {'episode':>7}{'length':>10}{'return':>12}  ending"]
        lines += [
            f"  {index:>7}{each['length']:>10,}{number(each['return']):>12}  {each['ending']}"
            + f", marked {each.get('mark')}" * bool(each.get("mark"))
            + f", in {each.get('file')}" * ("file" in each)
            for index, each in enumerate(listed)
        ]
    return _joined(lines)


def _joined(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def render_written(result: dict[str, Any]) -> str:
    def part(key: str) -> str:
        whole = result.get(f"input_{key}", result[key])
        return f"{result[key]:,}{f' of {whole:,}' * (whole != result[key])} {key}"

    mean = number(result["mean_return"])
    return printable(
        f"Wrote {result['path']}: {part('episodes')}, {part('steps')}, mean return {mean}"
    )


def render_conversion(result: dict[str, Any]) -> str:
    rows = [
        (
            each["name"],
            "x".join(map(str, each["shape"] or [])),
            "left out" if each["role"] == "ignore" else each["role"],
            each["detail"],
        )
        for each in result.get("arrays", [])
    ]
    rows = [("array", "shape", "role", "")] * bool(rows) + rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join([*map(printable, lines), render_written(result)])


def render_split(result: dict[str, Any]) -> str:
    return "\n".join([*map(render_written, result["outputs"]), f"The seed was {result['seed']}."])


def render_repair(result: dict[str, Any]) -> str:
    lost, records = result["lost"], result["records"]
    lines = list(result["notes"])
    for gap in lost[:_MAX_GAPS_SHOWN]:
        place = (
            "at the end"
            if gap["before_record"] == records
            else f"before record {gap['before_record']:,}"
        )
        lines.append(f"Lost {gap['bytes']:,} bytes from byte {gap['byte']:,}, {place}.")
    if rest := lost[_MAX_GAPS_SHOWN:]:
        lines.append(
            f"Lost {sum(gap['bytes'] for gap in rest):,} bytes in {len(rest):,} more places."
        )
    lines.append(f"Recovered {records:,} records." + " Nothing was lost." * (not lost))
    return _joined([*lines, render_written(result)])


def render_findings(result: dict[str, Any]) -> str:
    lines = []
    for file, findings in groupby(result["findings"], lambda finding: finding["file"]):
        lines.append(file)
        for finding in findings:
            place = "" if finding["record"] is None else f" at record {finding['record']}"
            lines.append(f"  {finding['severity']}{place} [{finding['code']}]")
            lines += [
                f"    {line}" for line in [*finding["message"].split("\n"), finding["remedy"]]
            ]
    counts = {
        "file": len(result["files"]),
        "error": result["errors"],
        "warning": result["warnings"],
    }
    if flaws := sum(len(each["flaws"]) for each in result["assessments"]):
        counts["flaw"] = flaws
    lines.append(", ".join(counted(count, noun) for noun, count in counts.items()))
    return _joined(lines)


def _rows(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    endings = ", ".join(f"{count:,} {name}" for name, count in summary["endings"].items() if count)
    yield "behavior", summary["behavior"]
    yield "episodes", f"{summary['episodes']:,} ({endings or 'the recording is empty'})"
    if any((marks := summary["marks"]).values()):
        yield "marks", f"{marks['good']:,} good, {marks['bad']:,} bad"
    yield "steps", f"{summary['steps']:,}"
    if (acted_by := summary["acted_by"])["demonstrator"] < summary["steps"]:
        yield "acted by", describe_actors(acted_by)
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
        yield from (
            ("", line) for line in _histogram(branch, max(summary["steps"] - acted_by["agent"], 1))
        )


def describe_actors(acted_by: dict[str, int]) -> str:
    words = {
        "demonstrator": "demonstrated",
        "agent": "by the agent",
        "correction": "corrections",
        "label": "labels on the agent's play",
    }
    return ", ".join(f"{count:,} {words[who]}" for who, count in acted_by.items() if count)


def spread(figures: dict[str, Any], suffix: str = "") -> str:
    mean, std, low, high = (
        number(figures[name + suffix]) for name in ("mean", "std", "min", "max")
    )
    return f"mean {mean}, std {std}, from {low} to {high}"


def number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def precise(value: float | None) -> str:
    """All the digits that a sum of float32 rewards can vouch for."""
    if value is None:
        return "n/a"
    return f"{value:,.1f}".removesuffix(".0") if 1e5 <= abs(value) < 1e15 else f"{value:,.6g}"


def _histogram(branch: dict[str, Any], steps: int) -> Iterator[str]:
    counts = branch["counts"]
    shown = list(range(len(counts)))
    if len(shown) > _MAX_CHOICES_SHOWN:
        commonest = sorted(shown, key=lambda choice: -counts[choice])[:_MAX_CHOICES_SHOWN]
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


def describe_arrivals(summary: dict[str, Any]) -> str:
    steps = summary["arrival_steps"]
    rate = f"{summary['arrival_rate']:.0%} of {summary['episodes']:,} episodes arrive"
    return rate + (f", after {steps:,.0f} steps" if steps else "")
