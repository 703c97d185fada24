import runpy

import pytest


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("delegation", "Asked from Python: 1"),
        ("workflow", "Uploaded: []\n\n1.2.0 is out\nUploaded: ['1.2.0']"),
        ("plan", "write: done (its check passed)\nwrite answered: Created it.\ntodo.md is ready."),
        ("fan_out", "[True, False, True, False] after 5 requests"),
    ],
)
def test_the_example_runs(name, ending, request, capsys):
    runpy.run_path(str(request.config.rootpath / "examples" / f"{name}.py"))
    assert capsys.readouterr().out.strip().endswith(ending)
