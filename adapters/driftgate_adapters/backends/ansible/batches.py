"""The batches in which a run would take the hosts of its `serial` plays."""

from collections.abc import Iterator, Sequence, Set
from itertools import chain, repeat

from driftgate_adapters.backends.ansible.report import Report
from driftgate_core.text import some

_MOST_SHOWN = 12


def split(hosts: Sequence[str], sizes: Sequence[str]) -> Iterator[Sequence[str]]:
    """Split as Ansible does: the last size repeats, and a percentage is of all these hosts."""
    start = 0
    for written in chain(sizes, repeat(sizes[-1])):
        if start >= len(hosts):
            return
        if written.endswith("%"):
            size = int(int(written.replace("%", "")) / 100 * len(hosts)) or 1
        else:
            size = int(float(written))
        end = start + size if size > 0 else len(hosts)
        yield hosts[start:end]
        start = end


def of(report: Report, hosts: Set[str]) -> dict[str, list[Sequence[str]]]:
    """Return the batches of a run on these hosts, by the ID of each `serial` play."""
    return {
        play: list(split(chosen, serial.sizes))
        for play, serial in report.serial.items()
        if (chosen := [host for host in serial.hosts if host in hosts])
    }


def described(report: Report, hosts: Set[str]) -> list[str]:
    names, sentences = {play.id: play.name for play in report.plays}, []
    for play, batches in of(report, hosts).items():
        shown = [some(batch) for batch in batches[:_MOST_SHOWN]]
        if rest := len(batches) - len(shown):
            shown.append(f"{rest:,} more")
        how_many = f"{len(batches):,} batch{'es' if batches[1:] else ''}"
        sentences.append(f"The play “{names[play]}” runs in {how_many}: {' → '.join(shown)}.")
    stops = "Each batch is checked again, and the run stops at the first host that isn't verified."
    return [*sentences, stops] if sentences else []
