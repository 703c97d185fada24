"""Agent Skills: folders of instructions that the model loads when it needs them."""

from .plugin import skills
from .saving import draft_skill, save_skill, skill_cell

__all__ = ["draft_skill", "save_skill", "skill_cell", "skills"]
