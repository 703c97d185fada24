"""Keeps IPython from reading a prompt as Python: `?`, `>>>`, quotes and backslashes stay as typed."""

import ast
import re
import tokenize

from IPython.core.error import UsageError

_CELL = re.compile(r"(?:\s|#[^\n]*\n)*+%%agent(?:[ \t]+([^\r\n]*))?(?:\r?\n(.*))?", re.DOTALL)
_LINE = re.compile(r"([ \t]*)%agent(?:[ \t]+([^\r\n]*))?\r?\n?")


def whole_cell(source: str) -> tuple[str, str | None] | None:
    """The magic's line and body, if the cell holds an agent magic and nothing else but comments."""
    if cell := _CELL.fullmatch(source):
        return cell[1] or "", cell[2]
    lines = [line for line in source.split("\n") if line.strip() and not line.lstrip().startswith("#")]
    line = _LINE.fullmatch(lines[0]) if len(lines) == 1 else None
    return (line[2] or "", None) if line else None


def protect_prompts(lines: list[str]) -> list[str]:
    """An input transformer, to go before IPython's own."""
    source = "".join(lines)
    if "%agent" not in source:
        return lines
    if cell := _CELL.fullmatch(source):
        line, body = cell[1] or "", cell[2]
        call = (
            f"run_cell_magic('agent', {line!r}, {body!r})" if body else f"run_line_magic('agent', {line!r})"
        )
        return [f"get_ipython().{call}\n"]
    if source.lstrip().startswith("%%"):
        return lines
    first, _, rest = source.lstrip().partition("\n")
    if _LINE.fullmatch(first) and _is_prose(rest):
        raise UsageError(
            "The lines below %agent are not Python. For a prompt of several lines, write %%agent."
        )
    done: list[str] = []
    for text in source.removesuffix("\n").split("\n"):
        found = _LINE.fullmatch(text)
        if found and not _inside_string(done):
            text = f"{found[1]}get_ipython().run_line_magic('agent', {found[2] or ''!r})"
        done.append(text + "\n")
    return done


def _is_prose(text: str) -> bool:
    try:
        ast.parse(text)
    except SyntaxError:
        return not re.search(r"(?m)(^|=)\s*[%!]", text)
    return False


def _inside_string(lines: list[str]) -> bool:
    try:
        for _ in tokenize.generate_tokens(iter(lines).__next__):
            pass
    except (tokenize.TokenError, SyntaxError) as error:
        return "multi-line string" in str(error) or "triple-quoted" in str(error)
    return False
