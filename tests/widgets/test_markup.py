from html.parser import HTMLParser

import pytest

from notebook_agent.widgets.markup import code, markdown, output, table, words

ATTACKS = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "![x](https://example.com/leak.png)",
    "[x](javascript:alert(1))",
    "[x](JaVaScRiPt&colon;alert(1))",
    "[x](data:text/html,hi)",
    "<javascript:alert(1)>",
    '```"><script>\n<script>\n```',
    "$</span><script>x</script>$",
    '<table><tr><td style="background:url(//example.com)" onclick="x"><a href="javascript:x">x</a>',
]


class Tags(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.found = []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.found += [tag, *(name for name, _ in attributes)]


@pytest.mark.parametrize("render", [markdown, output, table, words, lambda text: code(text, "python")])
@pytest.mark.parametrize("attack", ATTACKS)
def test_text_stays_text(render, attack):
    harmless = {"div", "p", "pre", "span", "code", "class", "table", "tbody", "tr", "td"}
    assert set(Tags(render(attack)).found) <= harmless


def test_prices_stay_literal_and_formulas_are_typeset():
    html = markdown("Tea is $4, cake $6; fit $y=x^2$")
    assert "<span>$</span>4, cake <span>$</span>6; fit" in html
    assert r"<span>\(y=x^2\)</span>" in html


@pytest.mark.parametrize("text", [r"\[a_1 * b_2 * c\]", "$$a_1 * b_2 * c$$", "$$\na_1 * b_2 * c\n$$"])
def test_display_maths_is_not_read_as_emphasis(text):
    assert r"\[a_1 * b_2 * c\]" in markdown(text).replace("\n", "")


def test_maths_cannot_link_or_redefine():
    assert markdown(r"$\href{javascript:x}{y}$ $\def\a{b}$").count("<code>") == 2


def test_web_links_and_tables_render():
    tags = Tags(markdown("[docs](https://example.com)\n\n| a |\n|---|\n| 1 |")).found
    assert "href" in tags and "td" in tags


def test_hidden_characters_are_spelt_out():
    shown = code("a = 1 # \u202e\r\x1b[2Kb", "text")
    assert "⟨U+202E⟩⟨U+000D⟩⟨U+001B⟩" in shown
