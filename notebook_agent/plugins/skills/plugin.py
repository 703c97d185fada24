"""The list of skills in the prompt, and the tool that loads one."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from ...errors import AgentError
from ...runtime.plugins import Plugin, Scope
from ...runtime.redact import redact
from ...runtime.tools import Arguments, Output, Tool, tool
from .. import reading
from ..notices import announce
from ..paths import Folder, StrPath, real
from .finding import Skill, find
from .header import FILE

MAX_LISTED_FILES = 50
PREFACE = "When a task fits one of the user's skills, load it with `skill` first and follow what it says."


def skills(folder: StrPath = ".", *, personal: bool = True) -> Plugin:
    """The plugin `skills`: the folders in `.agents/skills/` of the project and, if `personal`, of home.

    They are listed when the plugin is loaded. With none, it adds neither a tool nor a word.
    """
    start = Folder(folder).path

    def skills(scope: Scope) -> None:
        found, faults = find(start, personal)
        announce(scope, "skills", [f"Skills: {', '.join(found)}."] * bool(found) + faults)
        if found:
            lines = [f"- {skill.name}: {redact(skill.description)}" for skill in found.values()]
            scope.prompt("\n".join([PREFACE, *lines]))
            scope.tool(_loader(found))

    return skills


def _loader(found: Mapping[str, Skill]) -> Tool:
    def resource(arguments: Arguments) -> str:
        chosen = found.get(arguments["name"])
        return str(real(chosen.folder / (arguments["file"] or FILE))) if chosen else ""

    @tool(read_only=True, resource=resource)
    def skill(name: str, file: str = "", start: int = 1) -> Output:
        """Load a skill's instructions, or another file of it, from line start."""
        if name not in found:
            raise AgentError(f"There is no skill {name!r}. The skills are: {', '.join(found)}.")
        chosen, file = found[name], file or FILE
        folder = Folder(chosen.folder)
        path = folder.resolve(file)
        if path != chosen.file and folder.is_sensitive(file):
            raise AgentError(f"{file} is outside the skill, or holds credentials. Name a file that it lists.")
        output = reading.show_file(path, f"{chosen.label}/{file}", start, 0)
        if file != FILE or start > 1:
            return output
        others = (folder.name(p) for p in reading.searched_files(folder.path) if p != path)
        names = list(itertools.islice(others, MAX_LISTED_FILES + 1))
        if len(names) > MAX_LISTED_FILES:
            names[-1] = "and more"
        return replace(output, text=f"{output.text}\n[Other files: {', '.join(names)}]") if names else output

    return skill
