"""A clone's verdict, in a few plain lines."""

from typing import Any

from demotools.data.text import printable

_MAX_ROWS = 8
_STEPS = {
    "held_out": "held-out steps",
    "training": "training steps (none held out)",
    "unknown": "steps, which it may have learned from",
}


def render_verdict(verdict: dict[str, Any]) -> str:
    conclusion = f"Verdict: {verdict['rating']}. {verdict['finding']}\nNext: {verdict['advice']}"
    return f"{render_scores(verdict)}\n{conclusion}"


def render_scores(verdict: dict[str, Any]) -> str:
    actions = sorted(verdict["actions"], key=lambda action: action["explained"])
    lines = [f"On {verdict['steps']:,} {_STEPS[verdict['scored_on']]}:"]
    if actions:
        lines.append(f"  {'':<28}{'clone':>8}{'repeat last':>13}{'commonest':>11}")
    shown = [action for action in verdict["actions"] if action in actions[:_MAX_ROWS]]
    for action in shown:
        label, style = (
            ("accuracy", ".1%") if action["metric"] == "accuracy" else ("error (RMS)", ".3f")
        )
        lines.append(
            f"  {action['name'] + ' ' + label:<28}{action['clone']:>8{style}}"
            f"{action['repeat_last']:>13{style}}{action['commonest']:>11{style}}"
        )
    if len(actions) > _MAX_ROWS:
        lines.append(f"  Those are the weakest of {len(actions)} actions; --json has all.")
    rare = [(action["name"], each) for action in actions for each in action["rare"]]
    for name, each in sorted(rare, key=lambda pair: pair[1]["in_time"])[:_MAX_ROWS]:
        lines.append(
            f"  {name} = {each['value']:g}: on {each['clone_rate']:.1%} of steps (recorded: "
            f"{each['recorded_rate']:.1%}), and in time for {each['in_time']:.0%} of "
            f"{each['presses']:,} press{'es' * (each['presses'] != 1)}"
        )
    if verdict["more_data_helps"] is not None:
        lines.append(
            f"It explains {verdict['explained']:.0%} of the held-out actions' variance, and "
            f"{verdict['explained_in_training']:.0%} in training."
        )
    if (skill := verdict.get("skill")) is not None:
        lines.append(
            f"In the simulated game it scores {skill:.2f}, where random actions have 0 and the "
            "recorded ones 1."
        )
    return "\n".join(map(printable, lines))
