"""The `read` and `edit` tools."""

from ..runtime.execution import current_call
from ..runtime.plugins import Plugin, Scope
from ..runtime.tools import Arguments, Output, tool
from . import reading
from .editing import Edit
from .paths import Folder, StrPath, log_paths


def file_tools(folder: StrPath = ".") -> Plugin:
    """The plugin `files`: `read` and `edit`, with relative paths taken from `folder`.

    A read outside the folder or of credentials needs approval, and so does every edit.
    """
    root = Folder(folder)

    def resource(arguments: Arguments) -> str:
        return str(root.resolve(arguments["path"]))

    @tool(read_only=True, resource=resource, asks=lambda arguments: root.is_sensitive(arguments["path"]))
    def read(path: str, start: int = 1, end: int = 0, search: str = "") -> Output | str:
        """Read a file (lines start to end) or list a folder. With search, find that text in it."""
        target, logs = root.resolve(path), log_paths(current_call().turn)
        if search:
            return reading.search(root, target, search, logs)
        if target.is_dir():
            return reading.show_folder(target, root.name(target), start, end, logs)
        return reading.show_file(target, root.name(target), start, end)

    @tool(
        resource=resource,
        preview=lambda arguments: Edit(root, **arguments).preview(),
        reconcile=lambda **arguments: Edit(root, **arguments).reconcile(),
    )
    def edit(path: str, old: str, new: str) -> Output:
        """Replace the one match of old with new, in a file you have read. An empty old creates the file."""
        return Edit(root, path, old, new).make()

    def files(scope: Scope) -> None:
        scope.parts.folder = root.path
        scope.tool(read)
        scope.tool(edit)

    return files
