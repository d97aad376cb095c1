"""Several tests of the commands share these helpers."""

import json

from tests.support import still_defined

TRACE = "op,name\ncreate_qp,q\n"


def results(done):
    assert (done.status, done.err) == (0, "")
    return json.loads(done.out)["results"]


def holds(old, new):
    """Whether a JSON value is the old one, but for keys that were added."""
    if isinstance(old, dict):
        return all(key in new and holds(each, new[key]) for key, each in still_defined(old).items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(holds, old, new))
    return old == new
