import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from tests.support.server import python


def test_the_wheel_holds_the_quickstart_and_runs_it_outside_the_checkout(server, tmp_path):
    [wheel] = WheelBuilder(str(Path(__file__).parents[2])).build(directory=str(tmp_path))
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert (tmp_path / "site/notebook_agent/py.typed").exists()
    server.say(python("penguins.groupby('species').body_mass_g.mean().round()"), "Gentoo is the heaviest.")
    script = (
        "from notebook_agent.cli import main, notebooks\n"
        f"exit(main(['run', str(notebooks.quickstart()), '-m', {server.model!r}, '--approval', 'allow']))"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert "5076" in server.sent(role="tool")
    assert "Gentoo is the heaviest." in (tmp_path / "notebooks/quickstart.ipynb").read_text("utf-8")
