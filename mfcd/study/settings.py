"""What a new study's file says of its options."""

from typing import Any

from mfcd.study.store import KINDS_FORMAT, PLAIN_FORMAT
from mfcd.tables import Layout

_SINCE_FORMAT_2 = ("kinds", "treatments")  # a release refuses options that it does not know


def stored_settings(layout: Layout) -> tuple[dict[str, Any], int]:
    """The settings, and the oldest format version that can hold them."""
    options = layout.options.model_dump(mode="json")
    unused = [name for name in _SINCE_FORMAT_2 if not options[name]]
    for name in unused:
        del options[name]
    plain = len(unused) == len(_SINCE_FORMAT_2)
    settings = {"variables": layout.variables, "unused": layout.unused, "options": options}
    return settings, PLAIN_FORMAT if plain else KINDS_FORMAT
