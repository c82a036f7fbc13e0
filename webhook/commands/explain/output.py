"""An explanation as one screen of text."""

from collections import defaultdict
from collections.abc import Iterator

from webhook.commands.explain.explanation import Explanation, Waiting
from webhook.commands.scan.report import UNKNOWN_ZONE
from webhook.commands.terminal import Terminal
from webhook.kube.durations import format_duration
from webhook.text import clip, count, some

_MOST_LINES = 8
_MOST_PODS = 3
_LONGEST_LINE = 300


def as_text(found: Explanation, terminal: Terminal) -> Iterator[str]:
    title = f"{found.kind} {found.namespace}/{found.name}: "
    title += f"{count(found.replicas, 'pod')} on {count(found.nodes, 'node')}"
    yield terminal.paint(
        title + (f", {len(found.pending)} Pending" if found.pending else ""), bold=True
    )
    unseen = [each.partition(" (not permitted)")[0] for each in found.unseen]
    for label, section in (
        ("Policy", _policy(found)),
        ("New pods", _rules(found)),
        ("Its pods", _admission(found)),
        ("Zones", _zones(found)),
        ("Pending", _pending(found)),
        ("Released", _released(found)),
        ("Scale-down", _scale_down(found)),
        ("Rebalance", [found.rebalance]),
        ("Findings", [f"{p.severity}: {p.message}" for p in found.findings if not p.policy]),
        (
            "Not seen",
            [", ".join(unseen), "the ClusterRole podkeel-reader shows them" * bool(unseen)],
        ),
        ("Next", [found.next_step]),
    ):
        lines = list(filter(None, section))
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES - 1 :] = [f"and {len(lines) - _MOST_LINES + 1} more (-o json)"]
        for index, line in enumerate(lines):
            margin = terminal.paint(f"{'' if index else label:<11}", "cyan")
            yield f"{margin} {terminal.paint(clip(line, _LONGEST_LINE))}"


def _policy(found: Explanation) -> Iterator[str]:
    modes = [name if found.preview else f"{name} ({mode})" for name, mode in found.policies.items()]
    yield f"{some(modes, 5) or 'none applies'}. {found.basis}."


def _rules(found: Explanation) -> Iterator[str]:
    width = max((len(each.action) for each in found.rules), default=0)
    for each in found.rules:
        is_plain = each.rule and len(found.policies) == 1
        words = f"{each.rule}: {each.message}" if is_plain else each.summary
        yield f"{each.action:<{width}} {words}"


def _admission(found: Explanation) -> Iterator[str]:
    pods = found.replicas + len(found.pending)
    parts = [f"{number} of {pods} got {rule}" for rule, number in found.applied.items()]
    parts += [f"{number} lost {key}" for key, number in found.removed.items()]
    if pods:
        yield "; ".join(parts) or "podkeel changed none of them"


def _zones(found: Explanation) -> Iterator[str]:
    if found.zones.keys() == {UNKNOWN_ZONE}:
        return
    usable, parts = found.usable_zones, []
    for zone in sorted({*found.zones, *found.down_zones}):
        state = ""
        if zone in found.down_zones:
            state = " (dead or cordoned)"
        elif usable is not None and zone not in usable and not zone.startswith("("):
            state = " (not usable)"
        parts.append(f"{zone}={found.zones.get(zone, 0)}{state}")
    yield "  ".join(parts)


def _pending(found: Explanation) -> Iterator[str]:
    alike = defaultdict(list)
    for pod in found.pending:
        alike[pod.reason, tuple(wait.waits_for for wait in pod.waits)].append(pod)
    for pods in alike.values():
        first = pods[0]
        names = some([each.name for each in pods], 1)
        yield f"{names}: {first.reason or 'the scheduler has not tried it yet'}"
        yield from (f"  waits for {wait.waits_for}{_until(wait, found)}" for wait in first.waits)


def _until(wait: Waiting, found: Explanation) -> str:
    if wait.until is None:
        return ", and no controller runs to end that"
    left = (wait.until - found.explained_at).total_seconds()
    if left <= 0:
        return "; its release is due"
    assumed = ", by the policy assumed" if found.preview else ""
    return f" until {wait.until:%H:%M:%S} UTC ({format_duration(left)}{assumed})"


def _released(found: Explanation) -> Iterator[str]:
    alike = defaultdict(list)
    for each in found.released:
        alike[each.waited_for, each.reason].append(each)
    for (what, reason), same in alike.items():
        ago = format_duration(max((found.explained_at - same[0].at).total_seconds(), 0))
        names = some([each.pod for each in same], 1)
        yield f"{names} stopped waiting for a {what} {ago} ago: {reason}"


def _scale_down(found: Explanation) -> Iterator[str]:
    victims = found.scale_down
    if victims and (found.kind == "StatefulSet" or any(each.cost for each in victims)):
        is_pending_first = found.pending and found.kind != "StatefulSet"
        names = [v.pod if v.zone == UNKNOWN_ZONE else f"{v.pod} ({v.zone})" for v in victims]
        yield f"{'those Pending, then ' if is_pending_first else ''}{some(names, _MOST_PODS)}"
    yield found.scale_down_note
