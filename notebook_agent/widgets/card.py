"""The approval card: exactly what will happen, and the ways to answer."""

from collections.abc import Callable

import ipywidgets

from ..runtime.approval import Approval, Decision, editable, edited
from ..session.entries import Extent
from .controls import Controls, Listen
from .markup import code, words
from .static import frame


def card_html(approval: Approval) -> str:
    preview = approval.preview
    warning = f'<div class="na-bad">⚠ {words(preview.warning)}</div>' if preview.warning else ""
    return f"<p><b>{words(approval.title)}</b></p>{warning}{code(preview.text, preview.language)}"


class Card:
    """Each Approval gets new buttons, so a late click can never answer the next one."""

    def __init__(
        self, approval: Approval, decide: Callable[[Approval, Decision], object], listen: Listen
    ) -> None:
        self.approval = approval
        self._decide = decide
        self._controls = make = Controls(listen)
        self._text = make.html(frame(card_html(approval), "na-card"))
        self.widget = make.column(css="na-ask")
        if approval.tool:
            self._offer()
        else:
            answers = (
                make.button("Continue", self._approve, "primary"),
                make.button("Deny", lambda: self._deny("")),
            )
            self.widget.children = [self._text, make.row(*answers)]

    def close(self) -> None:
        self._controls.close()

    def _offer(self) -> None:
        make, name = self._controls, self.approval.name
        reason = make.entry("Reason to deny (optional)", self._deny)
        answers = make.row(
            make.button("Approve", self._approve, "primary", "Run it, and run it again in a replay"),
            make.button("Deny", lambda: self._deny(reason.value)),
            reason,
        )
        others = [
            make.button("Only this once", lambda: self._approve("once"), tooltip="A replay asks again"),
            make.button("Edit…", self._edit),
        ]
        if not self.approval.preview.warning:
            others += [
                make.button(f"Allow {name} for this Turn", lambda: self._approve("turn")),
                make.button(f"Allow {name} until restart", lambda: self._approve("kernel")),
            ]
        self._choices = [self._text, answers, make.row(*others)]
        self.widget.children = self._choices

    def _approve(self, extent: Extent = "call") -> None:
        self._decide(self.approval, Decision(True, extent=extent))

    def _deny(self, reason: str) -> None:
        self._decide(self.approval, Decision(False, reason.strip()))

    def _edit(self) -> None:
        make, text = self._controls, editable(self.approval)
        editor = make.editor(ipywidgets.Textarea, text, rows=min(text.count("\n") + 3, 25))
        fault = make.html()

        def run() -> None:
            try:
                self._decide(self.approval, edited(self.approval, editor.value))
            except ValueError as error:
                fault.value = frame(f'<div class="na-bad">{words(str(error))}</div>')

        back = make.button("Back", lambda: setattr(self.widget, "children", self._choices))
        buttons = make.row(make.button("Approve my version", run, "primary"), back)
        self.widget.children = [self._text, make.row(editor), fault, buttons]
