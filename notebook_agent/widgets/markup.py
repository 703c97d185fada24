"""Untrusted text to safe HTML: escaped words, highlighted code, Markdown with maths, and tables."""

import functools
import html
import re
from importlib import resources

import nh3
import pygments
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from ..runtime.approval import visible

STYLE = f"<style>{resources.files(__package__).joinpath('style.css').read_text('utf-8')}</style>"
MAX_HIGHLIGHT = 20_000
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# TeX that links, loads, styles, or redefines what other cells' maths means.
_ACTIVE_TEX = re.compile(
    r"\\(href|url|require|style|class|cssId|data|unicode|bbox|mmlToken|let|csname|[gex]?def|"
    r"(re)?new[a-z]+|Declare[A-Za-z]+|setOptions)(?![A-Za-z])"
)
# Models write all four forms. A formula in single dollars hugs them and has no digit after, unlike prices.
_MATHS = re.compile(
    r"\$\$(.{1,2000}?)\$\$|\\\[(.{1,2000}?)\\\]|\\\((.{1,500}?)\\\)|\$(?!\s)([^$`\n]{1,500})(?<![\s\\(])\$(?!\d)",
    re.DOTALL,
)
_TABLE_TAGS = {"table", "caption", "thead", "tbody", "tfoot", "tr", "th", "td", "p", "br", "small"}


def words(text: str) -> str:
    """Escaped, and split wherever the front end's MathJax could see a delimiter."""
    return _inert(html.escape(text, quote=False))


def _inert(markup: str) -> str:
    return markup.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def output(text: str) -> str:
    """Printed text, without terminal colours or the earlier states of a progress bar."""
    lines = _TERMINAL_CODES.sub("", text).rstrip().split("\n")
    shown = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
    return f"<pre>{html.escape(visible(shown), quote=False)}</pre>"


@functools.lru_cache(maxsize=32)
def _lexer(language: str) -> Lexer:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return get_lexer_by_name("text", stripnl=False)


@functools.cache
def _formatter() -> "HtmlFormatter[str]":
    return HtmlFormatter(nowrap=True)


def code(text: str, language: str) -> str:
    lexer = _lexer(language if len(text) <= MAX_HIGHLIGHT else "text")
    return f'<pre class="na-code">{pygments.highlight(visible(text), lexer, _formatter()).rstrip()}</pre>'


def table(markup: str) -> str:
    """The table and its words; no other tag, attribute or style."""
    spans = {"colspan", "rowspan"}
    clean = nh3.clean(markup, tags=_TABLE_TAGS, attributes={"*": set(), "th": spans, "td": spans})
    return (
        f'<div class="na-scroll">{re.sub(r"(?<=>)[^<]+|^[^<]+", lambda text: _inert(text[0]), clean)}</div>'
    )


def markdown(text: str) -> str:
    return f'<div class="na-md">{_parser().render(text)}</div>'


def _maths(tex: str, opening: str, closing: str) -> str:
    escaped = html.escape(tex, quote=False)
    return (
        f"<code>{escaped}</code>" if _ACTIVE_TEX.search(tex) else f"<span>{opening}{escaped}{closing}</span>"
    )


def _read_maths(state: StateInline, silent: bool) -> bool:
    found = _MATHS.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        token = state.push("math_block" if found.lastindex in (1, 2) else "math_inline", "math", 0)
        token.content = found[found.lastindex or 0]
    state.pos = found.end()
    return True


@functools.cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.inline.ruler.before("escape", "maths", _read_maths)
    parser.use(dollarmath_plugin, allow_labels=False).inline.ruler.disable("math_inline")
    parser.validateLink = lambda url: url.lower().startswith(("http://", "https://", "mailto:"))  # type: ignore[method-assign]
    rules = {
        "text": lambda token: words(token.content),
        "image": lambda token: words(f"[image: {token.content or token.attrs['src']}]"),
        "fence": lambda token: code(token.content, token.info.strip().partition(" ")[0]),
        "math_inline": lambda token: _maths(token.content, r"\(", r"\)"),
        "math_block": lambda token: _maths(token.content, r"\[", r"\]"),
    }
    for name, rule in rules.items():
        parser.add_render_rule(name, lambda _, tokens, index, *rest, rule=rule: rule(tokens[index]))
    return parser
