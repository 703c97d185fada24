"""A Turn as HTML and plain text that need no kernel, no script and no stylesheet."""

import base64
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import SessionError
from ..runtime.approval import visible
from ..runtime.results import head_and_tail
from ..session.entries import Blob, Compacted, Notice, StopReason, Told, Transition
from ..session.store import Store
from ..session.turns import CallLog, Delivery, Item, Step, TurnLog
from . import phrases, plain
from .markup import STYLE, code, markdown, output, table, words

Bundle = dict[str, Any]
MAX_SHOWN = 4000
UNCHECKED = "not rechecked"
MAX_TABLE = 60_000


def frame(body: str, extra: str = "") -> str:
    return f'<div class="na {extra}"><div>{body}</div></div>'


def soft(text: str) -> str:
    return f'<span class="na-soft">{words(text)}</span>'


def remark(text: str) -> str:
    """Our own words, in which backticks mark code."""
    return re.sub(r"`([^`<]+)`", r"<code>\1</code>", soft(text))


def fold(summary: str, body: str, is_open: bool = False) -> str:
    return f"<details{' open' * is_open}><summary>{summary}</summary><div>{body}</div></details>"


def bundle(body: str, text: str) -> Bundle:
    return {"text/html": STYLE + frame(body), "text/plain": visible(text)}


def body_of(drawn: Bundle) -> str:
    return str(drawn["text/html"]).removeprefix(STYLE)


def line(text: str) -> Bundle:
    return {"text/plain": visible(text)}


def said(text: str) -> str:
    return f'<div class="na-said">{words(head_and_tail(text, MAX_SHOWN))}</div>'


def pictures(call: CallLog) -> list[Blob]:
    return (
        [blob for blob in call.result.blobs if blob.mime in ("image/png", "image/jpeg")]
        if call.result
        else []
    )


def blob_html(blob: Blob, store: Store) -> str:
    try:
        data = store.get(blob.name)
    except SessionError as error:
        return soft(str(error))
    if blob.mime in ("image/png", "image/jpeg"):
        source = f"data:{blob.mime};base64,{base64.b64encode(data).decode()}"
        return f'<p><img alt="A figure that the agent made" src="{source}"></p>'
    return table(data.decode(errors="replace")) if len(data) <= MAX_TABLE else ""


def call_heading(call: CallLog, state: str) -> str:
    """The tool, its state and its arguments: code in a block, and a few short arguments on the same line."""
    name, preview = f"<b>{words(call.call.name)}</b>", phrases.preview(call)
    if call.call.name not in phrases.CODE and len(preview.text) < 80 and "\n" not in preview.text:
        return f"<p>{name} {words(visible(preview.text))} {state}</p>"
    return f"<p>{name} {state}</p>{code(head_and_tail(preview.text, 5 * MAX_SHOWN), preview.language)}"


def call_html(call: CallLog, store: Store, span: tuple[float, float] | None, elsewhere: bool = False) -> str:
    """`span` is the time that the Step's calls cover, if there are several. `elsewhere` omits pictures."""
    result, notes, bar = call.result, [phrases.sign(call)], ""
    if result and call.intent:
        notes.append(phrases.duration(result.time - call.intent.time))
        if span:
            whole = max(span[1] - span[0], 1e-6)
            left, width = (call.intent.time - span[0]) / whole, (result.time - call.intent.time) / whole
            place = f"margin-left:{left:.0%};width:{width:.0%}"
            bar = f' <span class="na-track"><span style="{place}"></span></span>'
            notes.append(f"from +{phrases.duration(call.intent.time - span[0])}")
    if call.decision and call.decision.approved:
        notes.append("edited and approved" if call.decision.arguments else "approved")
    parts = [call_heading(call, soft(" · ".join(notes)) + bar)]
    if result:
        text = output(head_and_tail(result.text, MAX_SHOWN))
        shown = [blob for blob in result.blobs if not (elsewhere and blob in pictures(call))]
        has_table = any(blob.mime == "text/html" for blob in shown) and result.status == "ok"
        parts += [blob_html(blob, store) for blob in shown]
        parts.append(fold(soft("As text"), text) if has_table else text)
        parts += [f"<p>{soft(change)}</p>" for change in result.changes]
    return "".join(parts)


def step_body(step: Step, store: Store, figure: CallLog | None = None, is_answer: bool = False) -> str:
    reply = step.reply
    times = [
        entry.time
        for call in step.calls
        if call.intent and call.result
        for entry in (call.intent, call.result)
    ]
    span = (min(times), max(times)) if len(times) > 2 else None
    facts = [reply.model, phrases.duration(reply.time - reply.started), phrases.spending(reply.usage)]
    parts = [f"<p>{soft(' · '.join(filter(None, facts)))}</p>"]
    if reply.reasoning:
        parts.append(fold(soft("Reasoning"), output(head_and_tail(reply.reasoning, 5 * MAX_SHOWN))))
    if reply.text and not is_answer:
        parts.append(markdown(reply.text))
    calls = (*step.calls, *step.checks)
    return "".join(parts + [call_html(call, store, span, call is figure) for call in calls])


def item_html(item: Item, store: Store, figure: CallLog | None = None, is_answer: bool = False) -> str:
    if isinstance(item, Step):
        every = (change for call in item.calls if call.result for change in call.result.changes)
        changes = [change for change in every if not change.startswith(UNCHECKED)]
        changes += [call.decision.reason for call in item.calls if call.decision and call.decision.reason]
        gist = "; ".join(changes) or (phrases.preview(item.calls[0]).text if item.calls else "")
        title = f"{words(phrases.step_title(item))} {soft(phrases.brief(gist))}"
        return fold(title, step_body(item, store, figure, is_answer))
    if isinstance(item, Delivery):
        return said(phrases.aside(item))
    if isinstance(item, Compacted) and item.summary:
        return fold(soft(phrases.aside(item)), markdown(item.summary))
    return f"<p>{soft(phrases.aside(item))}</p>"


def facts(turn: TurnLog, label: str) -> list[str]:
    story = turn.story
    seconds = phrases.duration(turn.entries[-1].time - turn.opened.time)
    found = [
        phrases.count(len(story.steps), "Step"),
        phrases.models(turn),
        seconds,
        phrases.spending(story.usage),
        label,
    ]
    return list(filter(None, found))


def plan_html(turn: TurnLog) -> str:
    """The graph of the Turn's plan. A Turn without one never imports what draws it."""
    if not any(type(entry) is Told and entry.source == "graph" for entry in turn.entries):
        return ""
    from .graph import turn_html

    return turn_html(turn)


def draw(
    turn: TurnLog | None,
    status: Transition,
    store: Store,
    notes: Sequence[str] = (),
    label: str | None = None,
    drawn: Mapping[int, str] | None = None,
) -> Bundle:
    """The answer, the last figures and the changes first, then the Steps, folded.

    `notes` stand below the answer, and `drawn` is HTML that was already made for items, by their `id()`.
    """
    steps = turn.story.steps if turn else []
    answer = steps[-1] if steps and status.stop_reason is StopReason.COMPLETED else None
    calls = [call for step in steps for call in step.calls]
    figure = next((call for call in reversed(calls) if pictures(call)), None)

    ending = f'<div class="na-bad"><b>{phrases.ending(status)}</b> {words(phrases.cause(status))}</div>'
    parts = [markdown(answer.text) if answer else ending]
    parts += [blob_html(blob, store) for blob in pictures(figure)] if figure else []
    parts += [plan_html(turn)] if turn else []
    parts += [f"<p>{remark(note)}</p>" for note in (*notes, *(_worth_seeing(turn, calls) if turn else ()))]
    if turn and turn.story.items:
        items = []
        for item in turn.story.items:
            special = item is answer or (isinstance(item, Step) and any(c is figure for c in item.calls))
            known = None if special else (drawn or {}).get(id(item))
            items.append(known or item_html(item, store, figure, item is answer))
        summary = " · ".join([phrases.ending(status), *facts(turn, f"Turn {label or turn.label}")])
        parts.append(fold(soft(summary), "".join(items)))
    return bundle("".join(parts), plain.turn(turn, status, notes))


def transcript(turns: Sequence[TurnLog], store: Store) -> str:
    """Prompts and their Turns, without the stylesheet."""
    return "".join(said(turn.prompt.text) + body_of(draw(turn, turn.story.status, store)) for turn in turns)


def _worth_seeing(turn: TurnLog, calls: list[CallLog]) -> list[str]:
    """What should not hide inside the fold: the latest changes, and word of branches, replays and checks."""
    every = (change for call in calls if call.result for change in call.result.changes)
    changes = {change.partition(": ")[0]: change for change in every if not change.startswith(UNCHECKED)}
    latest = {item.source: item.text for item in turn.story.items if isinstance(item, Notice)}
    notices = [latest[source] for source in ("branch", "replay", "verify") if source in latest]
    return [*notices, *([" · ".join(list(changes.values())[-8:])] if changes else [])]
