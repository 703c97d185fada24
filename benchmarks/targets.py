"""A target, and whether a run met it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    what: str
    value: float
    limit: float

    @property
    def row(self) -> list[str]:
        verdict = "met" if self.value <= self.limit else "**missed**"
        return [self.what, f"{self.value:.3g}", f"{self.limit:.3g}", verdict]
