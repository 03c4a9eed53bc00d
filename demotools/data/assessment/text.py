"""The assessment and the comparison in lines of text, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import Any

from demotools.data.text import counted, number, printable

_FEW = 0.01  # Of the steps. Any two sets differ by about so much.
_THIN = 0.1


def render_assessment(assessment: dict[str, Any]) -> str:
    lines = [assessment["headline"]]
    for flaw in assessment["flaws"]:
        lines += [f"  - {flaw['message']}", f"    {flaw['remedy']}"]
    return "\n".join(map(printable, lines))


def comparison_rows(first: dict[str, Any], second: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    """A label, and a cell for each set's summary."""
    both = first, second

    def spread(figures: dict[str, Any], suffix: str = "") -> str:
        return f"{number(figures['mean' + suffix])} (std {number(figures['std' + suffix])})"

    for name in ("episodes", "steps"):
        yield name, *(f"{each[name]:,}" for each in both)
    for name in ("return", "length"):
        yield name, *(spread(each, f"_{name}") for each in both)
    for ending in first["endings"]:
        if any(each["endings"][ending] for each in both):
            yield ending, *(f"{each['endings'][ending] / each['episodes']:.0%}" for each in both)
    for axis in range(first["continuous_size"]):
        yield f"continuous {axis}", *(spread(each["continuous_actions"][axis]) for each in both)
    for branch, size in enumerate(first["discrete_branches"]):
        shares = [
            [
                count / max(each["steps"] - each["acted_by"]["agent"], 1)
                for count in each["discrete_actions"][branch]["counts"]
            ]
            for each in both
        ]
        by_gap = sorted(range(size), key=lambda choice: -abs(shares[0][choice] - shares[1][choice]))
        for choice in sorted(by_gap[:8]):
            yield f"branch {branch} = {choice}", *(f"{side[choice]:.1%}" for side in shares)


def unseen_headline(first: dict[str, Any], second: dict[str, Any]) -> str:
    shown, reached, unseen = set_name(first), set_name(second), second["unseen"]
    if failed := len(unseen["failed_takes"]):
        shown += f", without its {counted(failed, 'failed take')},"
    if not unseen["places"]:
        return f"Every state that {reached} reaches is like one that {shown} shows."
    apart = unseen["share_among_shown"]
    thin = f"Its own takes differ from each other as much on {apart:.0%} of their steps. "
    advice = (
        "Record more play that leads through these:" if unseen["share"] >= _FEW else "That is few:"
    )
    return (
        f"{unseen['share']:.1%} of the steps of {reached}, in "
        f"{counted(len(unseen['episodes']), 'episode')}, are in states that {shown} never shows. "
        f"{thin * (apart >= _THIN)}{advice}"
    )


def describe_place(place: dict[str, Any]) -> str:
    values = [
        f"sensor {each['sensor']} value {each['index']} is {number(each['value'])} "
        + (
            f"(shown: {number(each['low'])} to {number(each['high'])})"
            if not each["low"] <= each["value"] <= each["high"]
            else f"({number(each['nearest'])} in the nearest shown state)"
        )
        for each in place["values"]
    ]
    where = (
        f"Episode {place['episode']} at step {place['step']:,}, like {place['share']:.1%} of steps"
    )
    start = f"Record from step {place['departure']['step']:,}, where it first went astray."
    return f"{where}{': ' * bool(values)}{', '.join(values)}. {start}"


def set_name(summary: dict[str, Any]) -> str:
    first, *others = summary["files"] or [summary["behavior"]]
    return first + f" and {len(others)} more" * bool(others)


def render_comparison(first: dict[str, Any], second: dict[str, Any]) -> str:
    rows = [("", set_name(first), set_name(second)), *comparison_rows(first, second)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += ["", unseen_headline(first, second)]
    lines += [f"  - {describe_place(place)}" for place in second["unseen"]["places"]]
    return "\n".join(map(printable, lines))
