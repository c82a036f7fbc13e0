"""Turns the rules' edits to a pod into a JSON Patch. The only place that knows JSON pointers."""

from functools import lru_cache
from typing import Any

import msgspec

from webhook.kube.marks import APPLIED, REMOVED
from webhook.kube.objects import PREFERRED, REQUIRED, Json, Labels
from webhook.kube.workload import Workload

_ANNOTATIONS_LIMIT_BYTES = 256 * 1024
_ANTI_AFFINITY = "/spec/affinity/podAntiAffinity"
_CONSTRAINTS = "/spec/topologySpreadConstraints"


@lru_cache(maxsize=64)
def pointer_step(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def _size(annotations: Labels) -> int:
    return len(("".join(annotations) + "".join(annotations.values())).encode(errors="replace"))


class PodPatch(msgspec.Struct, gc=False):
    _pod: Workload
    _operations: list[Json] = []
    _removed: list[tuple[str, str]] = []
    new_constraints: list[Json] = []
    new_labels: Labels = {}
    # Preferred anti-affinity terms, with their weights.
    new_wishes: list[Json] = []

    def set_spec_field(self, name: str, value: Any) -> None:
        self._add(f"/spec/{name}", value)

    def remove_spec_field(self, name: str) -> None:
        self._remove(f"/spec/{name}")

    def set_constraint_selector(self, index: int, selector: Json) -> None:
        self._add(f"{_CONSTRAINTS}/{index}/labelSelector", selector)

    def remove_constraint(self, index: int) -> None:
        self._remove(f"{_CONSTRAINTS}/{index}")

    def set_required_anti_affinity(self, terms: list[Json]) -> None:
        if terms:
            self._add(f"{_ANTI_AFFINITY}/{REQUIRED}", terms)
        else:
            self._remove(f"{_ANTI_AFFINITY}/{REQUIRED}")

    def set_preferred_anti_affinity(self, terms: list[Json]) -> None:
        self._add(f"{_ANTI_AFFINITY}/{PREFERRED}", terms)

    def strip(self, section: str, key: str) -> None:
        """`section` is labels or annotations."""
        if (section, key) not in self._removed:
            self._removed.append((section, key))
            self._remove(f"/metadata/{section}/{pointer_step(key)}")

    def operations(self, applied_rules: list[str]) -> list[Json]:
        """Finish the patch, recording on the pod which rules changed it."""
        spec = self._pod.spec
        if self.new_constraints:
            self._extend(_CONSTRAINTS, bool(spec.topology_spread_constraints), self.new_constraints)
        if self.new_wishes:
            self._add_wishes()
        if self.new_labels:
            self._merge("/metadata/labels", self._pod.labels, self.new_labels)
        record = {}
        if applied_rules:
            record[APPLIED] = self._listing(APPLIED, applied_rules)
        if self._removed:
            record[REMOVED] = self._listing(REMOVED, [key for _, key in self._removed])
        annotations = self._pod.annotations
        # Past the limit the API server would refuse the pod, which is worse than no record.
        if record and (not annotations or _size(annotations | record) <= _ANNOTATIONS_LIMIT_BYTES):
            self._merge("/metadata/annotations", annotations, record)
        return self._operations

    def _add_wishes(self) -> None:
        affinity = self._pod.spec.affinity
        if affinity is None:
            self._add("/spec/affinity", {"podAntiAffinity": {PREFERRED: self.new_wishes}})
        elif affinity.pod_anti_affinity is None:
            self._add(_ANTI_AFFINITY, {PREFERRED: self.new_wishes})
        else:
            had_some = bool(affinity.pod_anti_affinity.preferred)
            self._extend(f"{_ANTI_AFFINITY}/{PREFERRED}", had_some, self.new_wishes)

    def _listing(self, annotation: str, names: list[str]) -> str:
        # A reinvoked webhook adds to its first answer. Authors can write the annotation too, and
        # their text must not make the patch large.
        earlier = self._pod.annotations.get(annotation, "")
        kept = earlier.split(",") if 0 < len(earlier) < 1024 else []
        return ",".join(dict.fromkeys(kept + names))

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
                self._add(f"{path}/{pointer_step(key)}", value)
        else:
            self._add(path, entries)
