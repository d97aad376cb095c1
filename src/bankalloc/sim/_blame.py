"""Say where in a trace a user's strategy or hook failed."""

from bankalloc._trace import Event


def blame(error: Exception, event: Event, strategy: str) -> None:
    """Note the event on an error that the caller is about to raise again."""
    note = f"while replaying {event.origin or event}"
    error.add_note(note)
    if isinstance(error, StopIteration):  # It would end a loop, or become a generator's fault.
        wrapped = RuntimeError(f"strategy {strategy}, or a hook, raised StopIteration")
        wrapped.add_note(note)
        raise wrapped from error
