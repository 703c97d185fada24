"""Policy that a user writes: allow, ask or deny by tool, path or command."""

import fnmatch
import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import SettingError
from ..runtime import jobs
from ..runtime.events import Event, Requesting
from ..runtime.live import LiveTurn
from ..runtime.plugins import Plugin, Proposal, Scope
from ..runtime.tools import Verdict
from .paths import Folder, StrPath
from .patterns import has_command, is_command, path_pattern, plain_words
from .reading import MAX_SEARCHED_FILES, searched_files

Rules = str | Iterable[str]
_RULE = re.compile(r"\s*([\w*-]+)\s*(?:\((.*\S.*)\))?\s*")
_EXAMPLES = 'Write a tool, or a tool with a path or command: "python", "edit(src/**)", "shell(git diff *)".'


def rules(*, allow: Rules = (), ask: Rules = (), deny: Rules = (), folder: StrPath = ".") -> Plugin:
    """The plugin `rules`. Deny beats ask beats allow; a call that no rule matches is left to `approval`.

        agent.use(rules(allow=["edit(src/**)", "shell(pytest *)"], deny="shell(git push)"))

    Paths are taken from `folder`. An allow rule matches only a single command with no operators;
    an ask or deny rule matches any part of one.
    """
    root = Folder(folder)
    given: dict[Verdict, Rules] = {"deny": deny, "ask": ask, "allow": allow}
    ranked = [
        Rule(verdict, text, root)
        for verdict, texts in given.items()
        for text in (texts if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts])
    ]

    def judge(call: Proposal) -> Verdict | None:
        return next((rule.verdict for rule in ranked if rule.matches(call)), None)

    def rules(scope: Scope) -> None:
        unchecked = list(ranked)
        turn: LiveTurn | None = None
        # Matching a path reads the disk.
        scope.before_tool(lambda call: jobs.run(lambda: judge(call), main=False))

        @scope.before_step
        def follow(live: LiveTurn) -> None:
            nonlocal turn
            turn = live

        @scope.observe
        def report_unknown_tools(event: Event) -> None:
            """Not before the request goes out, as a later hook may still add tools."""
            if not (turn and unchecked and isinstance(event, Requesting)):
                return
            names = [tool.name for tool in turn.session.context.setup.tools]
            for rule in unchecked:
                if not fnmatch.filter(names, rule.tool):
                    turn.notice(
                        "rules", f"The rule {rule.text!r} names none of the tools: {', '.join(names)}."
                    )
            unchecked.clear()

    return rules


class Rule:
    def __init__(self, verdict: Verdict, text: str, folder: Folder) -> None:
        match = _RULE.fullmatch(text) if isinstance(text, str) else None
        if not match:
            raise SettingError(f"{text!r} in {verdict}= is not a rule. {_EXAMPLES}")
        self.verdict, self.text, self.tool = verdict, text, match[1]
        self._pattern = (match[2] or "").strip()
        self._words = plain_words(self._pattern)
        # Some file systems ignore case, so a rule that holds back does too.
        self._path = path_pattern(self._pattern, folder, ignore_case=verdict != "allow")
        if self._pattern and self.tool in ("python", "inspect"):
            raise self._takes_no_pattern()
        if self.tool == "shell" and self._words is None:
            raise SettingError(
                f"The rule {text!r} is not one plain command. "
                "Give each command its own rule, with no operator, redirection, $ or open quote."
            )

    def matches(self, call: Proposal) -> bool:
        tool = call.tool
        if not fnmatch.fnmatchcase(tool.name, self.tool):
            return False
        if not self._pattern:
            return True
        if tool.code and tool.code[1] == "bash":
            test = is_command if self.verdict == "allow" else has_command
            return bool(self._words and test(self._words, call.arguments[tool.code[0]]))
        if tool.resource:
            paths: Iterable[Path] = [path := Path(tool.resource(call.arguments))]
            if self.verdict != "allow" and tool.name == "read" and call.arguments.get("search"):
                paths = itertools.chain(paths, itertools.islice(searched_files(path), 2 * MAX_SEARCHED_FILES))
            return any(self._path.fullmatch(path.as_posix()) for path in paths)
        if self.tool == tool.name:
            raise self._takes_no_pattern()
        return False

    def _takes_no_pattern(self) -> SettingError:
        return SettingError(
            f"{self.tool} has no path or command to match. Write {self.tool!r} for {self.text!r}."
        )
