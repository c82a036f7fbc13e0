"""Finds the workloads in users' manifests, and the objects that say something about the cluster."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from webhook.errors import InputError
from webhook.files.hints import UNRENDERED
from webhook.files.models import FieldPath, format_path
from webhook.files.parsing import Document
from webhook.kube.facts import Facts, PriorityClass
from webhook.kube.objects import NAMESPACE_NAME, Json, Labels, Object, without_nulls
from webhook.kube.workload import GROUPS, Workload, group_of, kind_meant_by
from webhook.rules import is_judged
from webhook.text import clip, quoted

LARGEST_FILE_BYTES = 256 * 2**20


class Manifest(NamedTuple):
    source: str
    line: int
    kind: str
    resource: Object
    # The line of each label, annotation and node selector key.
    key_lines: dict[str, int]


class Unjudged(NamedTuple):
    """An object of a kind that podkeel does not know, with a pod template in it."""

    source: str
    line: int
    kind: str


def pod_path(kind: str) -> tuple[str, ...]:
    if kind == "Pod" or kind not in GROUPS:
        return ()
    return (
        ("spec", "jobTemplate", "spec", "template") if kind == "CronJob" else ("spec", "template")
    )


@dataclass
class Manifests:
    workloads: list[Manifest] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)
    unjudged: list[Unjudged] = field(default_factory=list)
    objects_seen: int = 0
    # Namespace and PriorityClass objects count wherever they stand in the input.
    facts: Facts = field(default_factory=Facts)

    def add(self, document: Document | InputError, must_be_manifest: bool = True) -> list[Json]:
        """Returns the document's workloads as they were written."""
        if isinstance(document, InputError):
            # A copy, as the original's traceback keeps the parser and the document in memory.
            self.errors.append(InputError(document.source, document.line, document.problem))
            return []
        written = []
        for item in _flatten(document):
            known = len(self.workloads)
            try:
                self._add_object(item, must_be_manifest)
            except InputError as error:
                self.add(error)
            if len(self.workloads) > known:
                written.append(item.data)
        return written

    def workload(self, manifest: Manifest, namespace: str, labels: Labels) -> Workload:
        """`namespace` is for manifests that name none; `labels` are added to every namespace."""
        namespace = manifest.resource.metadata.namespace or namespace
        known = self.facts.namespaces.get(namespace, {})
        all_labels = {**known, **labels, NAMESPACE_NAME: namespace}
        return Workload(manifest.kind, manifest.resource, namespace, all_labels)

    def _add_object(self, document: Document, must_be_manifest: bool) -> None:
        data = document.data if isinstance(document.data, dict) else {}
        version, kind = data.get("apiVersion"), data.get("kind")
        if not (isinstance(version, str) and isinstance(kind, str)):
            if must_be_manifest or ("metadata" in data and "spec" in data):
                raise document.error((), "is not a Kubernetes object: it needs apiVersion and kind")
            return
        self.objects_seen += 1
        group = group_of(version)
        if "{{" in version + kind:
            raise document.error(("apiVersion",), UNRENDERED)
        for name, written in (("apiVersion", version), ("kind", kind)):
            if odd := re.search(r"[^!-~]", written):
                character = unicodedata.name(odd[0], "control character").lower()
                problem = f"{name} {quoted(written)} holds a {character}; retype it in plain ASCII"
                raise document.error((name,), problem)
        if is_judged(group, kind):
            self.workloads.append(_read_workload(document, kind))
        elif (group, kind) == ("", "Namespace"):
            _text_map(document, ("metadata", "labels"))
            metadata = _typed(document, Object).metadata
            self.facts.namespaces[metadata.name] = metadata.labels
        elif (group, kind) == ("scheduling.k8s.io", "PriorityClass"):
            found = _typed(document, PriorityClass)
            self.facts.priority_classes[found.metadata.name] = found
        elif "." not in group and (meant := kind_meant_by(kind)):
            # A custom group has a dot, so this is a typo, and could hide a blocker.
            place = f"API group {GROUPS[meant]}" if GROUPS[meant] else "apiVersion v1"
            problem = f"no cluster serves {kind} in {quoted(version)}; {meant} is in {place}"
            raise document.error(("kind",), problem)
        elif _holds_pod_template(data):
            qualified = f"{kind}.{group}" if group else kind
            self.unjudged.append(Unjudged(document.source, document.line, clip(qualified, 120)))


def _holds_pod_template(data: Json) -> bool:
    unvisited: list[Any] = [data]
    while unvisited:
        node = unvisited.pop()
        if isinstance(node, dict):
            # In a CRD's schema, `containers` is a mapping.
            containers = node.get("containers")
            if isinstance(containers, list) and any(isinstance(c, dict) for c in containers):
                return True
            unvisited += node.values()
        elif isinstance(node, list):
            unvisited += node
    return False


def _flatten(document: Document) -> Iterator[Document]:
    data = document.data
    kind = data.get("kind") if isinstance(data, dict) else None
    if not (isinstance(kind, str) and kind.endswith("List") and "items" in data):
        yield document
        return
    for index, item in enumerate(data["items"] if isinstance(data["items"], list) else ()):
        # The API server leaves the kind off the items of a typed list.
        if isinstance(item, dict) and kind != "List" and "kind" not in item:
            item |= {"kind": kind.removesuffix("List"), "apiVersion": data.get("apiVersion")}
        yield from _flatten(document.part("items", index))


def _read_workload(document: Document, kind: str) -> Manifest:
    key_lines: dict[str, int] = {}
    for holder in dict.fromkeys([(), pod_path(kind)[:2], pod_path(kind)]):
        for section in (
            ("metadata", "labels"),
            ("metadata", "annotations"),
            ("spec", "nodeSelector"),
        ):
            key_lines |= _text_map(document, (*holder, *section))
    resource = _typed(document, Object)
    for name in ("name", "namespace"):
        if "{{" in getattr(resource.metadata, name):
            raise document.error(("metadata", name), UNRENDERED)
    return Manifest(document.source, document.line, kind, resource, key_lines)


def _text_map(document: Document, path: FieldPath) -> dict[str, int]:
    """Check a map that Kubernetes wants to be all text. Returns the line of each key."""
    entries: Any = document.data
    for step in path:
        entries = entries.get(step) if isinstance(entries, dict) else None
    if not isinstance(entries, dict):
        return {}
    for key, value in entries.items():
        if value is None:
            entries[key] = ""
        elif not isinstance(value, str):
            problem = "must be text, not a list or mapping"
            if not isinstance(value, dict | list):
                meaning = (
                    f"the {'boolean' if isinstance(value, bool) else 'number'} {str(value).lower()}"
                )
                problem = (
                    f"is unquoted, so YAML reads {meaning}; Kubernetes needs text: put it in quotes"
                )
            raise document.error((*path, key), f"{format_path((*path[-1:], key))} {problem}")
        elif "{{" in value and path[-1] != "annotations":
            raise document.error((*path, key), UNRENDERED)
    return getattr(entries, "lines", {})


def _typed[Typed](document: Document, as_type: type[Typed]) -> Typed:
    try:
        data = without_nulls(document.data)
        data.pop("status", None)
        return msgspec.convert(data, as_type)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).replace("`", "").partition(" - at $")
        path = [name or int(index) for name, index in re.findall(r"\.(\w+)|\[([0-9]+)\]", place)]
        raise document.error(path, f"{format_path(tuple(path))}: {problem}") from None
