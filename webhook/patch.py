"""Turns the rules' edits to a pod into a JSON Patch. The only place that knows JSON pointers."""

from typing import Any

from webhook.objects import PREFERRED, REQUIRED, Json, Labels
from webhook.workload import Workload

APPLIED = "podkeel.dev/applied"
REMOVED = "podkeel.dev/removed"

_ANNOTATIONS_LIMIT_BYTES = 256 * 1024
_ANTI_AFFINITY = "/spec/affinity/podAntiAffinity"
_CONSTRAINTS = "/spec/topologySpreadConstraints"


def _escape(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def _size(annotations: Labels) -> int:
    return len(("".join(annotations) + "".join(annotations.values())).encode(errors="replace"))


class PodPatch:
    __slots__ = ("_operations", "_pod", "_removed", "new_constraints")

    def __init__(self, pod: Workload) -> None:
        self._pod = pod
        self._operations: list[Json] = []
        self._removed: list[str] = []
        self.new_constraints: list[Json] = []

    def set_spec_field(self, name: str, value: Any) -> None:
        self._add(f"/spec/{name}", value)

    def remove_spec_field(self, name: str) -> None:
        self._remove(f"/spec/{name}")

    def set_constraint_selector(self, index: int, selector: Json) -> None:
        self._add(f"{_CONSTRAINTS}/{index}/labelSelector", selector)

    def set_required_anti_affinity(self, terms: list[Json]) -> None:
        if terms:
            self._add(f"{_ANTI_AFFINITY}/{REQUIRED}", terms)
        else:
            self._remove(f"{_ANTI_AFFINITY}/{REQUIRED}")

    def add_preferred_anti_affinity(self, terms: list[Json]) -> None:
        existing = self._pod.spec.anti_affinity
        self._extend(f"{_ANTI_AFFINITY}/{PREFERRED}", bool(existing and existing.preferred), terms)

    def set_preferred_anti_affinity(self, terms: list[Json]) -> None:
        self._add(f"{_ANTI_AFFINITY}/{PREFERRED}", terms)

    def set_label(self, key: str, value: str) -> None:
        self._merge("/metadata/labels", self._pod.labels, {key: value})

    def remove_metadata_key(self, key: str) -> None:
        if key not in self._removed:
            self._removed.append(key)
            section = "annotations" if key in self._pod.annotations else "labels"
            self._remove(f"/metadata/{section}/{_escape(key)}")

    def operations(self, applied_rules: list[str]) -> list[Json]:
        """Finish the patch, recording on the pod which rules changed it."""
        if self.new_constraints:
            had_some = bool(self._pod.spec.topology_spread_constraints)
            self._extend(_CONSTRAINTS, had_some, self.new_constraints)
        record = {}
        if applied_rules:
            record[APPLIED] = self._listing(APPLIED, applied_rules)
        if self._removed:
            record[REMOVED] = self._listing(REMOVED, self._removed)
        annotations = self._pod.annotations
        # Past the limit the API server would refuse the pod, which is worse than no record.
        if record and (not annotations or _size(annotations | record) <= _ANNOTATIONS_LIMIT_BYTES):
            self._merge("/metadata/annotations", annotations, record)
        return self._operations

    def _listing(self, annotation: str, names: list[str]) -> str:
        # A reinvoked webhook adds to its first answer. Authors can write the annotation too, and
        # their text must not make the patch large.
        earlier = self._pod.annotations.get(annotation)
        if earlier and len(earlier) < 1024:
            return ",".join(dict.fromkeys([*earlier.split(","), *names]))
        return ",".join(names)

    def _add(self, path: str, value: Any) -> None:
        self._operations.append({"op": "add", "path": path, "value": value})

    def _remove(self, path: str) -> None:
        self._operations.append({"op": "remove", "path": path})

    def _extend(self, path: str, exists: bool, items: list[Json]) -> None:
        if exists:
            for item in items:
                self._add(f"{path}/-", item)
        else:
            self._add(path, items)

    def _merge(self, path: str, existing: Labels, entries: Labels) -> None:
        if existing:
            for key, value in entries.items():
                self._add(f"{path}/{_escape(key)}", value)
        else:
            self._add(path, entries)
