"""Copies the quickstart and the lessons out of the package. It never overwrites the person's work."""

import shutil
from pathlib import Path

from ..errors import SettingError

PACKAGE = Path(__file__).parents[1]
INSTALLED = (PACKAGE / "notebooks").is_dir()
SOURCE = (PACKAGE if INSTALLED else PACKAGE.parent) / "notebooks"


def _copy(folder: Path, *patterns: str) -> int:
    """Returns how many files were there already."""
    files = [file for pattern in patterns for file in SOURCE.glob(pattern) if file.is_file()]
    new = [file for file in files if not (folder / file.name).exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in new:
            shutil.copyfile(file, folder / file.name)
    except OSError as error:
        raise SettingError(f"Cannot write {folder}: {error.strerror}. Use a folder of your own.") from None
    return len(files) - len(new)


def quickstart() -> Path:
    """The checkout's own, or a copy in ./notebooks."""
    folder = Path.cwd() / "notebooks" if INSTALLED else SOURCE
    _copy(folder, "quickstart.ipynb", "penguins.*")
    return folder / "quickstart.ipynb"


def lessons(folder: Path) -> None:
    kept = _copy(folder, "*.ipynb", "*.py", "*.csv", "*.md", "*.svg")
    print(
        f"The lessons are in {folder.resolve()}."
        + (f" Files that were there already ({kept}) were kept." if kept else "")
    )
    print(f"Open them with: notebook-agent lab -m demo --notebook {folder}")
