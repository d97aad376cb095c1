"""The versions of a `Device`'s pickled state."""

from typing import Any

from bankalloc import FormatError

VERSION = 2


def upgraded(version: int, state: dict[str, Any]) -> dict[str, Any]:
    """The state as this release would have written it."""
    if version == 1:  # The attributes as they then were, among those of any subclass.
        rest = {key: each for key, each in state.items() if key != "_in_hook"}
        kept = ("geometry", "strategy", "strategy_name", "hooks", "contexts_opened")
        state = {key: rest.pop(f"_{key}") for key in kept}
        state |= rest.pop("_tables").contents()
        return state | {"attributes": rest}
    if version != VERSION:
        raise FormatError(f"this release cannot read a Device pickle of version {version}")
    return state
