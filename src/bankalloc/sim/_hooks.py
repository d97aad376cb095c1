"""A driver model adds its own steps to the device's calls with hooks."""

import inspect

from bankalloc.sim._objects import Context, Cq, Qp, QpRequest


class Hooks:
    """The device calls a hook before and after each of its six calls. Override what you need.

    If a `pre_` hook raises, nothing has changed. If `post_open_context` or a
    `post_create_` hook raises, the object is rolled back and its number freed. If any
    other `post_` hook raises, the object stays destroyed. A hook may read the device
    but not change it, and may not be a generator or `async`.
    """

    def pre_open_context(self) -> None:
        """A context is about to be opened."""

    def post_open_context(self, ctx: Context, /) -> None:
        """A context is open."""

    def pre_close_context(self, ctx: Context, /) -> None:
        """A context is about to be closed. What it holds is still live."""

    def post_close_context(self, ctx: Context, /) -> None:
        """A context is closed, and what it held is destroyed."""

    def pre_create_cq(self, ctx: Context | None, /) -> None:
        """A CQ is about to get its number."""

    def post_create_cq(self, cq: Cq, /) -> None:
        """A CQ is live."""

    def pre_destroy_cq(self, cq: Cq, /) -> None:
        """A CQ is about to be destroyed."""

    def post_destroy_cq(self, cq: Cq, /) -> None:
        """A CQ is destroyed, and its number is free."""

    def pre_create_qp(self, request: QpRequest, /) -> None:
        """A QP is about to get its number."""

    def post_create_qp(self, qp: Qp, /) -> None:
        """A QP is live."""

    def pre_destroy_qp(self, qp: Qp, /) -> None:
        """A QP is about to be destroyed."""

    def post_destroy_qp(self, qp: Qp, /) -> None:
        """A QP is destroyed, and its number is free or waiting."""


HOOK_NAMES = [name for name in vars(Hooks) if not name.startswith("_")]
_SUSPENDS = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)


def check_hooks(hooks: Hooks) -> None:
    """Refuse hooks whose bodies would never run."""
    if not isinstance(hooks, Hooks):
        raise TypeError(f"hooks must be an instance of a Hooks subclass, not {hooks!r}")
    for name in HOOK_NAMES:
        if any(suspends(getattr(hooks, name)) for suspends in _SUSPENDS):
            raise TypeError(
                f"{type(hooks).__name__}.{name} is a generator or async, but hooks cannot wait:"
                " create the object, wait in your own code, then destroy it"
            )
