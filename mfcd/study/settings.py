"""What a new study's file says of its options."""

from typing import Any

from mfcd.study.store import KINDS_FORMAT, PLAIN_FORMAT
from mfcd.tables import Layout


def stored_settings(layout: Layout) -> tuple[dict[str, Any], int]:
    """The settings, and the oldest format version that can hold them."""
    options = layout.options.model_dump(mode="json")
    plain = not options["kinds"]
    if plain:
        del options["kinds"]
    settings = {"variables": layout.variables, "unused": layout.unused, "options": options}
    return settings, PLAIN_FORMAT if plain else KINDS_FORMAT
