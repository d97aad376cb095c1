"""The traces that Hypothesis draws reach every kind of event."""

from hypothesis import Phase, find, settings

from bankalloc.testing import traces


def test_traces_reach_every_op_and_two_cqs():
    def rich(events):
        two_cqs = any(None is not e.send_cq != e.recv_cq is not None for e in events)
        return two_cqs and len({event.op for event in events}) == 6

    assert rich(find(traces(), rich, settings=settings(phases=[Phase.generate], max_examples=500)))
