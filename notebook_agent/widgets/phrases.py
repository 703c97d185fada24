"""The words for states, amounts and messages, shared by HTML, plain text and the terminal."""

import json
import time

from ..runtime.approval import Approval
from ..runtime.tools import Preview
from ..session.entries import Compacted, Notice, Queued, State, Status, StopReason, Transition, Usage
from ..session.turns import CallLog, Delivery, Step, TurnLog

SIGNS: dict[Status | None, str] = {
    "ok": "✓",
    "error": "✗ failed",
    "invalid": "✗ invalid",
    "denied": "⊘ denied",
    "cancelled": "■ stopped",
    "unknown": "? outcome unknown",
    None: "…",
}
ENDINGS = {
    StopReason.COMPLETED: "✓ Completed",
    StopReason.CANCELLED: "■ Stopped",
    StopReason.BUDGET: "✗ Out of budget",
    StopReason.STUCK: "✗ Stuck",
    StopReason.BLOCKED: "✗ Blocked",
    StopReason.UNVERIFIED: "✗ Unverified",
    StopReason.ERROR: "✗ Failed",
    StopReason.INTERRUPTED: "✗ Interrupted",
}
KINDS = {"steer": "Steer", "inject": "Note", "follow_up": "Message"}
# A log is drawn without its tools, so the built-in ones are known here by name.
CODE = {"python": ("code", "python"), "shell": ("command", "bash")}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def brief(text: str, width: int = 70) -> str:
    text = " ".join(text[: 4 * width].split())
    return text if len(text) <= width else text[: width - 1] + "…"


def cost(usage: Usage) -> str:
    return "cost unknown" if usage.cost is None else f"${usage.cost:.4f}" if usage.cost else "free"


def spending(usage: Usage) -> str:
    if not usage.total:
        return ""
    cached = f" ({usage.cached:,} cached)" if usage.cached else ""
    return f"{usage.input:,} in{cached}, {usage.output:,} out · {cost(usage)}"


def state(status: Transition, approval: Approval | None = None) -> str:
    if status.stop_reason:
        return ENDINGS[status.stop_reason]
    if approval:
        return "◆ Waiting for you"
    return "○ Queued" if status.state is State.READY else "● Running"


def ending(status: Transition) -> str:
    return ENDINGS[status.stop_reason] if status.stop_reason else "… Unfinished"


def cause(status: Transition) -> str:
    return status.why if status.stop_reason and status.why != "Stopped." else ""


def models(turn: TurnLog) -> str:
    return ", ".join(dict.fromkeys(step.reply.model for step in turn.story.steps))


def step_title(step: Step) -> str:
    calls = ", ".join(f"{call.call.name} {sign(call)}" for call in step.calls[:4])
    more = f" and {len(step.calls) - 4} more" if len(step.calls) > 4 else ""
    return f"Step {step.number} · {calls or 'reply'}{more}"


def kind(message: Queued) -> str:
    return "Pin" if message.pinned else KINDS[message.kind]


def aside(item: Delivery | Notice | Compacted) -> str:
    match item:
        case Delivery():
            return f"{kind(item.message)}, delivered at Step {item.step}: {item.message.text}"
        case Compacted(summary=None):
            return "To fit the window, old results were pruned. The log keeps them."
        case Compacted():
            return "To fit the window, older history was summarised. The log keeps it."
    return item.text


def replayed(record: TurnLog, rebuilt: bool) -> str:
    ran = {call.call.name: call.intent.effect for call in record.story.calls.values() if call.intent}
    parts = [f"Replayed from {date(record.opened.time)}, with no request."]
    if ran.pop("python", False):
        parts.append(
            "Its Python ran again." if rebuilt else "Its variables and files are unchanged, so nothing ran."
        )
    if effects := [name for name, effect in ran.items() if effect]:
        parts.append(f"Not repeated or rechecked: {', '.join(effects)}.")
    return " ".join([*parts, "Add --fresh to ask again."])


def preview(call: CallLog) -> Preview:
    """A call's arguments in their most readable form."""
    try:
        values = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return Preview(call.arguments)
    if not isinstance(values, dict):
        return Preview(call.arguments)
    argument, language = CODE.get(call.call.name, ("", ""))
    if values.keys() == {argument}:
        return Preview(str(values[argument]), language)
    if call.call.name == "edit" and values.keys() >= {"path", "new"}:
        old, new = (str(values.get(side, "")).splitlines() for side in ("old", "new"))
        return Preview(
            "\n".join([str(values["path"]), *(f"-{x}" for x in old), *(f"+{x}" for x in new)]), "diff"
        )
    return Preview(", ".join(f"{name}={value!r}" for name, value in values.items()), "python")


def sign(call: CallLog) -> str:
    return SIGNS[call.result.status if call.result else None]
