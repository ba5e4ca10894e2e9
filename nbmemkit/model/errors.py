"""Errors and warnings."""

import difflib
from collections.abc import Iterable


class NbmemkitError(Exception):
    """The base of every error that nbmemkit raises."""


class NbmemkitWarning(UserWarning):
    """Something in nbmemkit failed or fell short, and your code went on."""


class InputError(NbmemkitError, ValueError):
    """A bad argument. `correction` is (wrong, right), from which a magic rebuilds the user's line."""

    def __init__(self, message: str, correction: tuple[str, str] | None = None) -> None:
        super().__init__(message)
        self.correction = correction


class ClusterError(NbmemkitError, RuntimeError):
    """A cluster did not start."""


class BudgetExceeded(NbmemkitError):
    """The watched code was stopped because it passed its budget."""


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(word.casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def unknown(what: str, word: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`."""
    choices = list(choices)
    if right := closest(str(word), choices):
        return InputError(f"There is no {what} {word!r}; did you mean {right!r}?", (str(word), right))
    return InputError(f"There is no {what} {word!r}; choose from {', '.join(choices)}.")


def kind_of(value: object) -> str:
    """Such as "an int" or "a list"."""
    name = type(value).__name__
    return f"{'an' if name[0].lower() in 'aeiou' else 'a'} {name}"
