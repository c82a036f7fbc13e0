"""Carries moves through: make room, evict one replica, and see whether it helped.

Nothing here outlives a restart but the placeholders, which the next leader deletes. Timers then
start again, which can only make a move later.
"""

import logging
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from webhook.cluster.client import Client, ClusterError
from webhook.cluster.inventory import Pod
from webhook.controller import metrics
from webhook.controller.eviction import evict, is_at_rest
from webhook.controller.group import Group
from webhook.controller.moves import Move, is_steady, unevenness, wanted_move
from webhook.controller.replicas import Key
from webhook.controller.room import Room, can_stand_in
from webhook.controller.view import View, blockers_of
from webhook.controller.writer import Writer
from webhook.controller.writes import Event
from webhook.kube.objects import Json
from webhook.rules.rebalance import Rebalance

logger = logging.getLogger(__name__)

# For a node to boot, and again for the replacement to become ready.
_TIMEOUT_SECONDS = 600
_HOUR = 3600
RESULTS = ("moved", "would-move", "no-room", "blocked", "no-help", "failed")


@dataclass
class _Uneven:
    # Another revision or size is another problem, with timers of its own.
    shape: tuple[object, ...]
    not_before: float
    setbacks: int = 0
    second_best: bool = False


@dataclass
class _InVain:
    """Moves that did not help. It outlasts spells of looking even, as when a zone flaps."""

    revision: str
    until: float = 0
    moves: int = 0


@dataclass
class _Moving:
    move: Move
    deadline: float
    placeholder: str
    # Set by the eviction.
    evicted: str = ""
    unevenness: int = 0
    replicas: int = 0


class Rebalancer:
    def __init__(
        self, client: Client, view: View, writer: Writer, room: Room, is_leading: Callable[[], bool]
    ) -> None:
        self._client = client
        self._view = view
        self._writer = writer
        self._room = room
        self._is_leading = is_leading
        self._uneven: dict[Key, _Uneven] = {}
        self._moving: dict[Key, _Moving] = {}
        self._in_vain: dict[Key, _InVain] = {}
        # Whether placeholders may exist that no move under way accounts for.
        self._must_sweep = True
        for result in RESULTS:
            metrics.moves.labels(result)

    def consider(self, group: Group) -> None:
        """Start or stop the workload's clock."""
        if group.key in self._moving:
            return
        if not group.replicas:
            self._in_vain.pop(group.key, None)
        move = self._wanted(group)
        if move is None:
            # While pods come and go the picture is not to be trusted, and a back-off must stand.
            if not group.running or is_steady(group):
                self._uneven.pop(group.key, None)
            return
        known = self._uneven.get(group.key)
        shape = (group.running[0].owner, len(group.running), move.rule, move.enforcing)
        if known is None or (known.shape != shape and is_steady(group)):
            vain = self._in_vain.get(group.key)
            held_until = vain.until if vain and vain.revision == shape[0] else 0
            self._uneven[group.key] = _Uneven(shape, max(group.now + move.rule.after, held_until))

    def step(self) -> float:
        if not self._is_leading():
            self._uneven, self._moving, self._must_sweep = {}, {}, True
            return 0.5
        if self._must_sweep:
            self._sweep()
        for key, moving in list(self._moving.items()):
            group = self._view.group(key)
            with self._ending_on_failure(group, moving.move):
                self._advance(group, moving)
        now = time.time()
        most = max(
            (rule.max_moves for rule in self._view.engine.policies.rules(Rebalance)), default=0
        )
        due = sorted(
            (each.not_before, key)
            for key, each in list(self._uneven.items())
            if each.not_before <= now
        )
        for _, key in due:
            if len(self._moving) >= most:
                break
            if key not in self._moving:
                self._try(self._view.group(key))
        return 0.25

    def abandon_moves(self) -> None:
        if self._moving:
            self._moving = {}
            with suppress(ClusterError):
                self._sweep()

    def _wanted(self, group: Group) -> Move | None:
        policies, uneven = group.engine.policies, self._uneven.get(group.key)
        if not policies.has(Rebalance):
            return None
        return wanted_move(group, blockers_of(policies), uneven is not None and uneven.second_best)

    def _sweep(self) -> None:
        for name in set(self._room.all()) - {each.placeholder for each in self._moving.values()}:
            self._room.free(name)
        self._must_sweep = False

    @contextmanager
    def _ending_on_failure(self, group: Group, move: Move) -> Generator[None]:
        try:
            yield
        except ClusterError as error:
            self._end(group, move, "failed", str(error))

    def _try(self, group: Group) -> None:
        move, uneven = self._wanted(group), self._uneven.get(group.key)
        if uneven is None:
            return
        if move is None:
            self.consider(group)
            uneven.not_before = group.now + 1
            return
        uneven.not_before = group.now + min(move.rule.after, 30)
        if not (move.victims and is_steady(group)):
            return
        if not move.enforcing:
            victim = move.victims[0].name
            self._end(
                group, move, "would-move", f"the policy only audits, or podkeel would move {victim}"
            )
        elif len(self._moving) < move.rule.max_moves:
            with self._ending_on_failure(group, move):
                self._make_room(group, move)

    def _make_room(self, group: Group, move: Move) -> None:
        victim = move.victims[0].pod_name(group.namespace)
        pod = self._client.get(victim.path, Json)
        if pod is None or not is_at_rest(self._client, group):
            return
        if not can_stand_in(pod):
            self._end(group, move, "blocked", "its pods need a node's ports or devices")
        elif not evict(self._client, victim, dry_run=True):
            self._end(group, move, "blocked", "a disruption budget allows no eviction")
        else:
            # If the answer is lost, the placeholder may exist all the same.
            self._must_sweep = True
            placeholder = self._room.ask(pod, move.kept_out_of, str(group))
            self._moving[group.key] = _Moving(move, group.now + _TIMEOUT_SECONDS, placeholder)

    def _advance(self, group: Group, moving: _Moving) -> None:
        if moving.evicted:
            self._judge(group, moving)
            return
        move, pod = self._wanted(group), self._room.look(moving.placeholder)
        if move is None or not move.enforcing or pod is None:
            self._end(group, moving.move)
        elif pod.status.phase == "Running":
            self._swap(group, moving, move, pod.spec.node_name)
        elif group.now > moving.deadline or self._is_hopeless(group, pod):
            self._end(group, move, "no-room", "there is no room where a replica is missing")

    def _is_hopeless(self, group: Group, placeholder: Pod) -> bool:
        autoscalers = group.engine.facts.autoscalers(group.now)
        is_stuck = any(each.reason == "Unschedulable" for each in placeholder.status.conditions)
        is_refused = len(self._view.refusals(placeholder.metadata.uid)) >= autoscalers
        return placeholder.status.phase == "Failed" or (is_stuck and is_refused)

    def _swap(self, group: Group, moving: _Moving, move: Move, node: str) -> None:
        host = group.nodes.hosts.get(node)
        # All is asked again, as a node may have taken minutes.
        is_useful = (
            host is not None
            and host.flipped_at < group.now - move.rule.after
            and not any(host.labels.get(key) in values for key, values in move.kept_out_of.items())
        )
        if not (
            is_useful and move.victims and is_steady(group) and is_at_rest(self._client, group)
        ):
            self._end(group, move, "blocked", "the workload or its new room is not steady")
            return
        victim = move.victims[0].pod_name(group.namespace)
        # The replacement would only preempt the placeholder if it fitted nowhere else.
        self._room.free(moving.placeholder)
        if not evict(self._client, victim):
            self._end(group, move, "blocked", "a disruption budget allows no eviction")
            return
        moving.move, moving.evicted, moving.deadline = (
            move,
            victim.uid,
            group.now + _TIMEOUT_SECONDS,
        )
        moving.unevenness, moving.replicas = unevenness(group, move.key), len(group.running)
        metrics.moves.labels("moved").inc()
        message = f"Evicted to even out {group}, {move.shape} over {move.key}; {node} has room."
        self._writer.announce(victim, Event("Rebalanced", message))

    def _judge(self, group: Group, moving: _Moving) -> None:
        is_over = is_steady(group) and all(each.uid != moving.evicted for each in group.replicas)
        is_rescaled = (
            is_over and len(group.running) != moving.replicas and is_at_rest(self._client, group)
        )
        if is_rescaled or not group.replicas:
            self._end(group, moving.move)
        elif is_over and len(group.running) == moving.replicas:
            if unevenness(group, moving.move.key) >= moving.unevenness and self._wanted(group):
                self._end(group, moving.move, "no-help", "the replacement landed no better")
            else:
                self._end(group, moving.move)
                if uneven := self._uneven.get(group.key):
                    uneven.not_before, uneven.setbacks = 0, 0
        elif group.now > moving.deadline:
            self._end(group, moving.move, "no-help", "the replacement did not become ready")

    def _end(self, group: Group, move: Move, result: str = "", why: str = "") -> None:
        """With a result, the workload backs off."""
        if self._moving.pop(group.key, None):
            self._must_sweep = True
        uneven = self._uneven.get(group.key)
        if not (result and uneven):
            return
        pause = max(min(move.rule.after * 2 ** min(uneven.setbacks, 30), _HOUR), move.rule.after)
        uneven.not_before, uneven.setbacks = group.now + pause, uneven.setbacks + 1
        if result == "no-room":
            uneven.second_best = not uneven.second_best
        # Only a move that did not help has cost a replica, so only that is put off for long.
        if result == "no-help":
            vain = self._in_vain.setdefault(group.key, _InVain(""))
            vain.revision, vain.moves = group.replicas[0].owner, vain.moves + 1
            vain.until = uneven.not_before = group.now + max(pause, _HOUR * 4**vain.moves)
        metrics.moves.labels(result).inc()
        logger.info("%s stays %s over %s: %s", group, move.shape, move.key, why)
