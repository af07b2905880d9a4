"""Lists and ranges of values on the command line: `0.8,0.85` and `0.5:0.6:0.02`."""

import decimal
import re
from decimal import Decimal

import typer

Value = int | float | str

_MAX_RANGE = 10_000
# Commas that are more likely to be decimal or thousands marks than to separate a grid's values.
_ONE_NUMBER = r"(.*,)?\d+,0\d.*|0,\d+"
_ONE_NUMBER_FOR = {"n": r"\d,\d{3}|\d\d,[2-9]\d0", "lam": r"\d,\d\d+", "beta": r"\d,\d\d+"}


def parse_values(text: str, name: str, kind: type[Value]) -> list[Value]:
    """Return the values that the text gives for the option of this name."""
    patterns = _ONE_NUMBER, _ONE_NUMBER_FOR.get(name, _ONE_NUMBER)
    if not text.endswith(",") and any(re.fullmatch(pattern, text) for pattern in patterns):
        raise typer.BadParameter(
            f"{text!r} is ambiguous: write one number without commas, as in 0.85 or 1000, or "
            "end a grid with a comma"
        )
    words = []
    for part in text.removesuffix(",").split(","):
        words += _range(part) if ":" in part and kind is not str else [part.strip()]
    try:
        return [kind(word) for word in words]
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise typer.BadParameter(f"{text!r} is not {wanted}, or several with commas") from None


def _range(text: str) -> list[str]:
    """Spell out first:last:step in decimal, so that each value is the one a user would type."""
    try:
        first, last, step = map(Decimal, text.split(":"))
        steps = (last - first) / step
        if 0 < steps < _MAX_RANGE and steps == int(steps):
            return [format(first + count * step, "f") for count in range(int(steps) + 1)]
    except (ValueError, decimal.DecimalException):
        pass
    raise typer.BadParameter(
        f"{text!r} is not a range first:last:step, such as 0.5:0.6:0.02, whose last value is "
        f"reached exactly in fewer than {_MAX_RANGE:,} steps"
    )
