"""`bankalloc recorder`."""

from importlib.resources import files


def recorder() -> None:
    """Print the bpftrace script that records a host's workload.

    \b
    bankalloc recorder > record.bt
    sudo BPFTRACE_PERF_RB_PAGES=1024 bpftrace record.bt > host.events 2>&1
    bankalloc compare host.events
    """
    print((files("bankalloc.formats") / "record.bt").read_text("utf-8"), end="")
