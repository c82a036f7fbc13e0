"""The labels and annotations that podkeel reads and writes."""

from webhook.kube.objects import HOSTNAME

# Set by users.
MODE = "podkeel.dev/mode"
SKIP = "podkeel.dev/skip"
PLACEHOLDER = "podkeel.dev/placeholder"
# An annotation on the webhook configurations, for the emergency switch.
AUDIT_ONLY = "podkeel.dev/audit-only"

# Annotations that record what admission did.
APPLIED = "podkeel.dev/applied"
REMOVED = "podkeel.dev/removed"

# Labels whose value stands for the pod's workload.
SOFTENED = "podkeel.dev/softened"
APART = "podkeel.dev/apart"

# A waiting constraint counts only pods with its label, whose value is RULE.WORKLOAD. There are
# two, so that giving up zones does not give up nodes.
ZONE_WAIT = "podkeel.dev/zone-wait"
NODE_WAIT = "podkeel.dev/node-wait"
WAITS = (ZONE_WAIT, NODE_WAIT)
# For each of those, the annotation that says why and when the controller took it off.
RELEASED = {ZONE_WAIT: "podkeel.dev/zone-released", NODE_WAIT: "podkeel.dev/node-released"}

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
# A label on the placeholder that makes room for a move.
MAKES_ROOM = "podkeel.dev/makes-room"

SYSTEM_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease")


def wait_label(topology_key: str) -> str:
    return NODE_WAIT if topology_key == HOSTNAME else ZONE_WAIT
