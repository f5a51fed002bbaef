"""How many of a boosted model's rounds predict."""

from typing import NamedTuple

from boxwood.errors import InputError


class Rounds(NamedTuple):
    total: int
    best: int | None = None
    """How many there are up to the best iteration, if early stopping found one."""
    stops_at_best: bool = False
    """Whether the model's own `predict()` does so by default."""

    def used(self, stated: int | None) -> int:
        if stated is None:
            return min(self.best, self.total) if self.best and self.stops_at_best else self.total
        if stated > self.total:
            raise InputError(f"rounds={stated} (--rounds) is more than the model's {self.total:,}")
        return stated

    def notes(self, stated: int | None) -> tuple[str, ...]:
        """Code that runs such a model may choose either count, and the model cannot show which."""
        if stated is not None or not self.best or self.best >= self.total:
            return ()
        used, other = (self.best, self.total) if self.stops_at_best else (self.total, self.best)
        return (
            f"The model's best_iteration ends round {self.best:,} of {self.total:,}; this uses {used:,}. "
            f"If it runs with {other:,}, state rounds={other} (--rounds {other}).",
        )
