from functools import partial

import pytest

from bankalloc.sim import Adaptive, Banked, Device
from bankalloc.sim._specs import sweep


class Takes(Banked):
    def __init__(self, geometry, a=None, *, b=None):
        super().__init__(geometry)
        self.given = a, b


HERE = f"{__name__}:Takes"


@pytest.mark.parametrize(
    ("text", "value"),
    [("4", 4), ("-4", -4), ("1.5", 1.5), ("1e3", 1e3), ("true", True), ("False", False)]
    + [(text, text) for text in ("nan", "1.2.3", "a=b", "ud")],
)
def test_a_value_is_a_number_a_truth_or_text(text, value):
    given, _ = Device(f"{HERE}:a={text}").strategy.given
    assert (given, type(given)) == (value, type(value))


def test_a_sweep_gives_every_combination_with_its_own_label():
    assert [spec.label for spec in sweep("m:N:a=1,2.50:b=x,y")] == [
        *("m:N:a=1:b=x", "m:N:a=1:b=y", "m:N:a=2.50:b=x", "m:N:a=2.50:b=y")
    ]


def test_a_partial_is_labelled_with_its_keywords():
    assert "adaptive:slack=2," in repr(Device(partial(Adaptive, slack=2)))
    assert "Takes:b=true," in repr(Device(partial(Takes, b=True)))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (f"{HERE}:c=1", "unknown option 'c' for .*Takes: its options are a, b"),
        (partial(Takes, c=1), "unknown option 'c' for Takes: its options are a, b"),
        ("paired:free_mr=true", "unknown option 'free_mr' for paired: it has no options"),
        ("adaptive:slack=1,2", "is a sweep of 2, but one is wanted"),
        ("adaptive:slack=1:slack=2", "given twice"),
        ("adaptive:slack=", "lacks a key or a value"),
        ("adaptive:slack", "an option is written key=value"),
        ("adaptive:slack=1:x", "'x' is not an option"),
        *((f"adaptive:slack={s}", "at least 1") for s in ("0.9", "true", "nan", "1e999")),
        ("hns-context:free_mr=yes", "must be true or false"),
        ("optimum", "must know the whole trace"),
    ],
)
def test_what_is_wrong_with_a_spec_is_named(spec, message):
    with pytest.raises(ValueError, match=message):
        Device(spec)
