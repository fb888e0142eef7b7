"""The plain text of warnings and plans, as the page shows it."""

import re

from markupsafe import Markup, escape

FOLD = 420  # characters of a warning that are always in view

_OPTION = re.compile(r"(?<= )`([a-z_]+)`")
_JOINS = {" -> ": "\N{NO-BREAK SPACE}→ ", "; ": "; "}


def marked_up(text: str) -> Markup:
    """With arrows and code. Each side of an arrow is isolated, or names that are written from
    right to left would change places around it."""
    pieces = re.split(f"({'|'.join(_JOINS)})", text)
    coded = (_OPTION.sub(r"<code>\1</code>", str(escape(piece))) for piece in pieces)
    joined = zip(pieces, coded, strict=True)
    return Markup("".join(_JOINS.get(piece) or f"<bdi>{html}</bdi>" for piece, html in joined))


def folded(warning: str) -> tuple[str, str]:
    """The start of a long warning and the rest, parted between two items or sentences."""
    if len(warning) < 1.5 * FOLD:
        return warning, ""
    gap = re.compile(r"[;,.] ").search(warning, FOLD)
    return (warning[: gap.end() - 1], warning[gap.end() :]) if gap else (warning, "")
