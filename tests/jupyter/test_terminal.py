import os
import sys

import pytest

from tests.support.server import python

pexpect = pytest.importorskip("pexpect")


def test_in_a_terminal_a_turn_blocks_streams_and_asks_through_stdin(server, tmp_path):
    server.say(
        ["Let me ", pause := server.pause(), "see.", python("x = 6 * 7")], python("x = 0"), "It is set."
    )
    environment = {**os.environ, "NOTEBOOK_AGENT_MODEL": server.model}
    arguments = ["-m", "IPython", "--simple-prompt", "--ext", "notebook_agent"]
    with pexpect.spawn(sys.executable, arguments, cwd=tmp_path, env=environment, encoding="utf-8") as shell:
        shell.expect_exact("In [1]")
        shell.sendline("%agent what's x?")
        shell.expect_exact("Let me")
        pause.go.set()
        for answer in ("y", "keep it"):
            shell.expect_exact("or a reason")
            shell.sendline(answer)
        shell.expect_exact("It is set.")
        shell.expect_exact("In [2]")
        shell.sendline("x")
        shell.expect_exact("42")
    assert "keep it" in server.sent(role="tool")
