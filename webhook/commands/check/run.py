"""Takes each workload in the input through the engine."""

import math
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from webhook.commands.manifests import LARGEST_FILE_BYTES, Manifest, Manifests
from webhook.engine.deciding import Engine
from webhook.engine.decision import Decision, Finding
from webhook.errors import InputError
from webhook.files.parsing import parse
from webhook.files.reading import files_under, read_text, source_name
from webhook.kube.facts import CURRENT_MINOR_VERSION
from webhook.kube.neighbours import Neighbours
from webhook.kube.objects import Labels
from webhook.kube.workload import GROUPS, Workload
from webhook.policy.loader import PolicySet
from webhook.rules.contract import Evidence


class Result(NamedTuple):
    manifest: Manifest
    workload: Workload
    decision: Decision

    @property
    def name(self) -> str:
        metadata = self.manifest.resource.metadata
        return metadata.name or metadata.generate_name

    @property
    def is_scheduled_pod(self) -> bool:
        pod = self.workload
        return pod.is_pod and bool(pod.resource.metadata.uid and pod.spec.node_name)

    def line_of(self, finding: Finding) -> int:
        return self.manifest.key_lines.get(finding.key, self.manifest.line)


@dataclass(frozen=True)
class Assumptions:
    """What stands in for a cluster."""

    namespace: str
    namespace_labels: Labels
    minor_version: int | None = None
    has_karpenter: bool = False
    own_namespace: str | None = None
    now: float | None = None
    has_autoscaler: bool = False


def read(paths: Sequence[Path], skip_other_files: bool) -> Manifests:
    manifests = Manifests()
    for path in paths:
        try:
            files = files_under(path, recurse=True)
        except InputError as error:
            manifests.add(error)
            continue
        for file in files:
            try:
                text = read_text(file, LARGEST_FILE_BYTES)
            except InputError as error:
                manifests.add(error)
                continue
            for document in parse(source_name(file), text, strict=False):
                # Folders also hold values files and the like; a file that was named is meant.
                manifests.add(document, must_be_manifest=file == path and not skip_other_files)
    if not (manifests.objects_seen or manifests.errors or skip_other_files):
        # As when the `helm template` before the pipe failed.
        where = ", ".join(map(source_name, paths))
        manifests.add(InputError(where, None, "holds no Kubernetes object"))
    return manifests


def decide(manifests: Manifests, policies: PolicySet, assume: Assumptions) -> list[Result]:
    facts = manifests.facts
    facts.minor_version = assume.minor_version or CURRENT_MINOR_VERSION
    facts.has_karpenter = assume.has_karpenter
    facts.cluster_autoscaler_until = math.inf if assume.has_autoscaler else 0
    engine = Engine(policies, facts, assume.own_namespace, explain=True, fixed_time=assume.now)
    workloads: list[tuple[Manifest, Workload]] = []
    for manifest in manifests.workloads:
        with _reporting(manifests, manifest):
            workload = manifests.workload(manifest, assume.namespace, assume.namespace_labels)
            workloads.append((manifest, workload))
    # Only an object that selects pods has a use for the others.
    is_needed = any(manifest.kind not in GROUPS for manifest in manifests.workloads)
    evidence = Evidence(neighbours=Neighbours(w for _, w in workloads) if is_needed else None)
    results = []
    for manifest, workload in workloads:
        # Of other kinds, only those that a policy asks about are worth a line.
        if manifest.kind in GROUPS or policies.judge(manifest.kind):
            with _reporting(manifests, manifest):
                results.append(Result(manifest, workload, engine.admit(workload, evidence)))
    return results


@contextmanager
def _reporting(manifests: Manifests, manifest: Manifest) -> Generator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        problem = (
            f"in a selector, affinity term or spread constraint: {str(error).replace('`', '')}"
        )
        manifests.add(InputError(manifest.source, manifest.line, problem))
