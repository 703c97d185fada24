"""Cells that only look: at a Turn, the session, or the next request."""

import json
from pathlib import Path

from ..errors import AgentError
from ..models.fenced import as_sent
from ..plugins.skills import skill_cell
from ..runtime import background
from ..runtime.driver import chosen_tools
from ..runtime.live import UNKNOWN_WINDOW
from ..runtime.model import Request
from ..runtime.redact import redact
from ..runtime.run import setup_of
from ..session.context import UserMessage, estimate, weigh
from ..session.entries import FREE, Reply, Result
from ..session.turns import TurnLog
from ..widgets import phrases, static, tree
from ..widgets.controls import Controls
from ..widgets.export import export, working_code
from ..widgets.markup import output
from . import coaching
from .awareness import attachments
from .flags import Command
from .front import Front
from .rerun import AS_CODE
from .talking import BY_HAND
from .workspace import Workspace


def _last(work: Workspace) -> TurnLog:
    if turn := work.session.last_turn:
        return turn
    raise AgentError(
        "No Turn leads to the head yet. Start one with %agent and a prompt, or see %agent --tree."
    )


def show(command: Command, front: Front, work: Workspace) -> None:
    label = command.text.strip()
    turn = work.session.find(label)[0] if label else _last(work)
    front.show(static.draw(turn, turn.story.status, work.session.store))


def diff(command: Command, front: Front, work: Workspace) -> None:
    front.show(tree.diff(work.session, *command.flags["--diff"]))


def save(command: Command, front: Front, work: Workspace) -> None:
    target = work.location.folder / Path(command.value("--export") or "").expanduser()
    if target.exists() and front.queued and "--force" not in command:
        front.say(f"{target.name} exists already and was left alone. Add --force to write it on every run.")
        return
    export(work.session, target, overwrite="--force" in command)
    front.say(f"Wrote {target.name}. It holds the branch's prompts, code and outputs.")


def draw_tree(command: Command, front: Front, work: Workspace) -> None:
    outlet, session = front.outlet(), work.session
    if not (front.gate and front.has_widgets and session.turns):
        outlet(tree.tree_bundle(session))
        return
    make = Controls(front.gate.kernel.listen)
    outlet(tree.tree_widget(session, make, work.engine.branch))

    def freeze() -> None:
        outlet(tree.tree_bundle(session))
        make.close()

    front.gate.before_next_cell.append(freeze)


def status(command: Command, front: Front, work: Workspace) -> None:
    front.show(static.line(_status(work)))


@background.there
def _status(work: Workspace) -> str:
    engine, session = work.engine, work.session
    parts, turn, last = engine.registry.parts, engine.turn, session.last_turn
    usage = sum((each.story.usage for each in session.turns.values()), FREE)
    window = engine.shared.settings.context_window or (parts.model and parts.model.context_window)
    rows = {
        "Turn": f"{phrases.state(turn.status, turn.approval)}: {phrases.brief(turn.prompt)}"
        if turn
        else "none is running",
        "Head": f"{last.label} ({phrases.ending(last.story.status)}): {phrases.brief(last.prompt.text)}"
        if last
        else "the start",
        "Queued": "; ".join(phrases.brief(message.text, 40) for message in session.pending.values())
        or "nothing",
        "Model": parts.model.name if parts.model else "none",
        "Tools": ", ".join(parts.tools),
        "Approval": ", ".join(
            [engine.shared.settings.approval, *(f"{n} is allowed" for n in engine.shared.trusted)]
        ),
        "Context": f"about {session.context.tokens:,} tokens" + (f" of {window:,}" if window else ""),
        "Session": f"{session.store.path} ({phrases.count(len(session.turns), 'Turn')})",
        "Spent": phrases.spending(usage) or "nothing",
    }
    return "\n".join(f"{name:<9}{text}" for name, text in rows.items())


def context(command: Command, front: Front, work: Workspace) -> None:
    """The request that a Turn with this prompt would open with."""
    engine, session = work.engine, work.session
    parts = chosen_tools(engine.registry.parts, command.tools)
    setup = setup_of(parts)
    window = engine.shared.settings.context_window or (parts.model and parts.model.context_window)
    briefing = work.awareness.brief(
        command.text, session.branch(), window or UNKNOWN_WINDOW, attachments(command.text)
    )
    history, waiting = background.there(lambda: (session.context.messages, engine.inbox.waiting))()
    coming = [*(message.text for message in waiting), redact(briefing.text), command.text]
    request = Request(setup.system, setup.tools, history, lambda blob: b"")
    if coaching.is_coached(parts):
        request = as_sent(request)
    if coaching.is_advised(parts) and coaching.SOURCE in engine.registry.scopes:
        coming.append(redact(coaching.before_code(command.text, 0, parts, work.shell.user_ns)))
    rows = [("system", request.system, estimate(request.system))]
    for tool in request.tools:
        text = f"{tool.description}\n{json.dumps(tool.parameters, ensure_ascii=False)}"
        rows.append((f"tool {tool.name}", text, estimate(text)))
    for message in (*request.messages, *map(UserMessage, filter(None, coming))):
        role = (
            "assistant" if isinstance(message, Reply) else "result" if isinstance(message, Result) else "user"
        )
        calls = (
            [f"{call.name} {call.arguments}" for call in message.calls] if isinstance(message, Reply) else []
        )
        if text := "\n".join(filter(None, [message.text, *calls])):
            rows.append((role, text, weigh(message)))
    title = f"The next request: about {sum(row[2] for row in rows):,} tokens" + (
        f" of {window:,}." if window else "."
    )
    folds = [
        static.fold(
            f"<b>{role}</b> {static.soft(f'{tokens:,} tokens · {phrases.brief(text)}')}", output(text)
        )
        for role, text, tokens in rows
    ]
    lines = [f"[{role}, {tokens:,} tokens]\n{text}" for role, text, tokens in rows]
    front.show(static.bundle(f"<p>{title}</p>{''.join(folds)}", "\n\n".join([title, *lines])))


def insert_code(command: Command, front: Front, work: Workspace) -> None:
    turn = _last(work)
    if not (code := working_code(turn)):
        front.say("That Turn ran no Python that worked, so there is nothing to insert.")
    elif AS_CODE in turn.marks and (front.queued or command.text):
        front.say("That Turn's code is in a cell already.")
    elif not front.interactive:
        front.show(static.line(code))
    else:
        work.shell.set_next_input(code)
        background.there(work.session.mark)(turn, AS_CODE, "inserted")
        front.say("The Turn's code is now a cell, and a replay will not run it as well.")


def insert_skill(command: Command, front: Front, work: Workspace) -> None:
    cell = skill_cell(_last(work), command.value("--save-skill") or "", work.location.folder)
    if front.queued:
        front.say(BY_HAND.format("--save-skill"))
    else:
        work.shell.set_next_input(cell)
        front.say("Review the draft in the new cell, and run that to save it.")
