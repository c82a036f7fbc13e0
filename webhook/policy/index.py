"""Finds the few policies or exemptions that could match a workload, however many there are."""

import re
from collections import defaultdict
from collections.abc import Sequence

from webhook.files.match import Match
from webhook.kube.workload import Workload

# Up to this many, trying each is cheaper than looking up.
_FEW = 3


class _Prefixes:
    """Globs, filed under the text before their first wildcard."""

    def __init__(self) -> None:
        self._positions: dict[str, list[int]] = defaultdict(list)
        self._lengths: set[int] = set()

    def add(self, globs: list[str] | None, position: int) -> bool:
        # A full stop marks the end of a name without wildcards, so that "a" is no prefix of "ab".
        prefixes = [re.split(r"[*?]", f"{glob}.")[0] for glob in globs or ()]
        if not prefixes or not all(prefixes):
            return False
        for prefix in prefixes:
            self._positions[prefix].append(position)
            self._lengths.add(len(prefix))
        return True

    def collect(self, name: str, found: set[int]) -> None:
        name += "."
        for length in self._lengths:
            if positions := self._positions.get(name[:length]):
                found.update(positions)


class MatchIndex[Item]:
    """Files each item under one condition that its match needs. Callers still test the match."""

    def __init__(self, entries: Sequence[tuple[Match, Item]]) -> None:
        self._items = [item for _, item in entries]
        self._names = _Prefixes()
        self._namespaces = _Prefixes()
        self._pod_labels: dict[str, dict[str, list[int]]] = {}
        self._namespace_labels: dict[str, dict[str, list[int]]] = {}
        self._always: list[int] = []
        for position, (match, _) in enumerate(entries):
            self._file(match, position)

    def _file(self, match: Match, position: int) -> None:
        if self._names.add(match.names, position):
            return
        if self._namespaces.add(match.namespaces, position):
            return
        for selector, table in (
            (match.pod_selector, self._pod_labels),
            (match.namespace_selector, self._namespace_labels),
        ):
            if selector and selector.match_labels:
                key, value = next(iter(selector.match_labels.items()))
                table.setdefault(key, {}).setdefault(value, []).append(position)
                return
        self._always.append(position)

    def candidates(self, workload: Workload) -> list[Item]:
        """In the order given."""
        if len(self._items) <= _FEW:
            return self._items
        found = set(self._always)
        self._namespaces.collect(workload.namespace, found)
        for name in workload.names:
            self._names.collect(name, found)
        for key, by_value in self._pod_labels.items():
            found.update(by_value.get(workload.labels.get(key, ""), ()))
        for key, by_value in self._namespace_labels.items():
            found.update(by_value.get(workload.namespace_labels.get(key, ""), ()))
        return [self._items[position] for position in sorted(found)]
