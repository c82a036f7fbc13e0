"""Labels the pods that release 0.1.0 softened, so that their successors may share their nodes."""

from collections.abc import Iterator

from webhook.controller.group import Group
from webhook.controller.writes import Edit, Write
from webhook.kube.marks import APPLIED, SOFTENED
from webhook.rules.soft_anti_affinity import SoftAntiAffinity


def writes(group: Group) -> Iterator[Write]:
    for replica in group.replicas:
        if replica.is_terminating or not replica.mentions(SoftAntiAffinity.name):
            continue
        pod = group.pod(replica)
        old = pod.labels.get(SOFTENED)
        was_softened = SoftAntiAffinity.name in pod.annotations.get(APPLIED, "").split(",")
        rule = group.scope(replica).rule(SoftAntiAffinity)
        if was_softened and old in (None, "true") and rule and rule.terms == "own" and pod.labels:
            edit = Edit("labels", SOFTENED, old, pod.fingerprint())
            yield Write("softened", replica.pod_name(group.namespace), [edit])
