"""The YAML header of a SKILL.md."""

import functools
import re
from dataclasses import dataclass

from ...errors import SettingError

FILE = "SKILL.md"
PLACE = ".agents/skills"
MAX_HEADER_BYTES = 16_000
MAX_DESCRIPTION = 1024
_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Header:
    name: str
    description: str


def check_name(name: object) -> str:
    if isinstance(name, str) and len(name) <= 64 and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        return name
    given = f"{name!r:.80} cannot name a skill" if isinstance(name, str) else "The header has no name"
    raise SettingError(f"{given}. Use up to 64 of a-z, 0-9 and single hyphens, such as clean-survey.")


def read_header(text: str) -> Header:
    """Raises SettingError for a header that is missing or malformed."""
    if not (found := _HEADER.match(text.encode(errors="replace")[:MAX_HEADER_BYTES].decode(errors="ignore"))):
        raise SettingError(f"{FILE} has no header. Start it with name: and description: between --- lines.")
    return _parse(found[1])


@functools.lru_cache(maxsize=256)
def _parse(source: str) -> Header:
    """Cached, as a notebook loads its skills again for every cell."""
    import yaml

    try:
        # This loader makes only text, lists and mappings, so `name: 2024` stays a name.
        fields = yaml.load(source, Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 2}" if mark else ""
        raise SettingError(f"The header is not YAML{where}. Put quotes around text with a colon.") from None
    fields = fields if isinstance(fields, dict) else {}
    name, description = check_name(fields.get("name")), fields.get("description")
    if not isinstance(description, str) or not 0 < len(description.strip()) <= MAX_DESCRIPTION:
        raise SettingError(
            f"The header needs a description of 1 to {MAX_DESCRIPTION:,} characters. Say when to use it."
        )
    return Header(name, " ".join(description.split()))
