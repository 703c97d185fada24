import pytest
from IPython.core.error import UsageError

from notebook_agent import SettingError
from notebook_agent.jupyter.flags import FLAGS, parse
from notebook_agent.jupyter.magics import AgentMagics
from notebook_agent.jupyter.syntax import protect_prompts


@pytest.mark.parametrize(
    ("line", "body", "text", "flags"),
    [
        ("use --name here", None, "use --name here", {}),
        ("-- --name is a flag", None, "--name is a flag", {}),
        ("--name 'two words' -o out go  on", None, "go  on", {"--name": ["two words"], "-o": ["out"]}),
        ("--name=a first", "  second\n\n", "first\n  second\n", {"--name": ["a"]}),
        ("--as dict[str, list[int]] count", None, "count", {"--as": ["dict[str, list[int]]"]}),
        ("", "--name in the body\n", "--name in the body", {}),
        ("--diff a b", None, "", {"--diff": ["a", "b"]}),
    ],
)
def test_only_leading_flags_are_read(line, body, text, flags):
    command = parse(line, body)
    assert (command.text, command.flags) == (text, flags)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--name", "needs a value"),
        ("--name --bg go", "needs a value"),
        ("--bg --wait go", "contradict"),
        ("--stop --tree", "cannot be combined"),
        ("--undo the last bit", "takes no text"),
        ("--steer", "needs a message"),
        ("--restore go", "needs a place"),
        ("-o 1x go", "variable's name"),
        ("--model x go", "Did you mean -m"),
    ],
)
def test_a_bad_line_names_its_fault(line, message):
    with pytest.raises(SettingError, match=message):
        parse(line)


def test_a_prompt_of_several_lines_needs_the_cell_magic_which_may_follow_a_comment():
    with pytest.raises(UsageError, match="write %%agent"):
        protect_prompts(["%agent clean the data\n", "and keep the ids\n"])
    assert "'hi\\n'" in protect_prompts(["# a note\n", "%%agent\n", "hi\n"])[0]


def test_the_help_lists_every_flag():
    assert [
        flag
        for flag in FLAGS
        if flag not in AgentMagics.agent.__doc__.replace("[", " ").replace("]", " ").split()
    ] == []


@pytest.mark.parametrize(
    "source", ['text = """\n%agent why?\n"""\n', "%%writefile x\n%agent why?\n", "%agent?\n"]
)
def test_text_that_only_looks_like_a_prompt_is_left_alone(source):
    assert "".join(protect_prompts(source.splitlines(keepends=True))) == source
