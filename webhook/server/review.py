"""AdmissionReview v1, in and out."""

from typing import Any, Literal

import msgspec

from webhook.engine.decision import Action, Decision
from webhook.errors import PodkeelError
from webhook.kube import outline, raw
from webhook.kube.lenient import decode_leniently
from webhook.kube.objects import Fields, Json, Object, without_nulls
from webhook.rules import is_judged
from webhook.text import clip, printable

# The API server shares 4,096 characters among all sources, then cuts warnings to 256.
_WARNING_CHARACTERS = 256
_ALL_WARNINGS_CHARACTERS = 2048
_DENIAL_CHARACTERS = 2048
_AUDIT_CHARACTERS = 4096
_AUDIT_PATCH_BYTES = 64 * 1024

# No patch for a review this short can be large.
_SMALL_BYTES = 8192

_WARNING_PREFIXES = {
    Action.WARN: "podkeel ",
    Action.WOULD_PATCH: "podkeel audit, would patch pods: ",
    Action.WOULD_DENY: "podkeel audit, would deny: ",
}


class BadReviewError(PodkeelError):
    pass


class GroupKind(Fields):
    kind: str
    group: str = ""


class User(Fields):
    username: str = ""


class Request[Body](Fields):
    uid: str
    kind: GroupKind
    operation: str
    namespace: str = ""
    sub_resource: str = ""
    user_info: User | None = None
    dry_run: bool | None = None
    object: Body | None = None
    old_object: Body | None = None


class _Review[Body](Fields):
    api_version: Literal["admission.k8s.io/v1"]
    request: Request[Body]


class _Status(Fields):
    code: int
    reason: str
    message: str


class _Response(Fields):
    uid: str
    allowed: bool
    status: _Status | None = None
    patch_type: str | None = None
    patch: bytes | None = None
    warnings: list[str] | None = None
    audit_annotations: dict[str, str] | None = None


class _Answer(Fields):
    api_version: str
    kind: str
    response: _Response


_SHAPE = {
    "apiVersion": None,
    "request": {field.encode_name: None for field in msgspec.structs.fields(Request)}
    | {"userInfo": {"username": None}},
}
_decode = msgspec.json.Decoder(_Review[Object]).decode
_decode_envelope = msgspec.json.Decoder(_Review[Fields]).decode
_encode = msgspec.json.Encoder().encode


def read_request(body: raw.Text) -> Request[Object]:
    try:
        if len(body) > outline.SURELY_ORDINARY_BYTES:
            return _read_large(body)
        if len(body) > _SMALL_BYTES:
            body = raw.without_managed_fields(bytes(body))
        return _read(body)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadReviewError(f"not an AdmissionReview that podkeel can read: {error}") from None
    except RecursionError:
        raise BadReviewError("the review is nested too deeply") from None


def _read(body: raw.Text) -> Request[Object]:
    try:
        request = _decode(body).request
    except msgspec.ValidationError:
        request = _read_irregular(body)
    kind, resource = request.kind, request.object
    if resource and (
        (len(body) > _SMALL_BYTES and outline.would_outgrow_a_patch(kind.kind, resource))
        or (_is_custom(kind) and outline.has_irregular_terms(kind.kind, resource))
    ):
        request.object = outline.as_outline(resource)
    return request


def _is_custom(kind: GroupKind) -> bool:
    return "." in kind.group


def _read_irregular(body: raw.Text) -> Request[Object]:
    """Other kinds use the same field names for other things, and a Rollout may hold anything."""
    envelope: Request[Any] = _decode_envelope(body).request
    if not is_judged(envelope.kind.group, envelope.kind.kind):
        envelope.object = envelope.old_object = None
        return envelope
    if _is_custom(envelope.kind):
        return decode_leniently(body, _Review[Object]).request
    return msgspec.convert(without_nulls(msgspec.json.decode(body)), _Review[Object]).request


def _read_large(body: raw.Text) -> Request[Object]:
    review = raw.pick(body, _SHAPE)
    fields = review.get("request", {})
    # A pod that was patched must still be ordinary in an update, which holds it twice and more.
    if outline.is_ordinary(body, objects=3 if "oldObject" in fields else 1):
        return _read(body)
    for name in fields.keys() & {"object", "oldObject"}:
        fields[name] = raw.pick(fields[name], outline.SHAPE)
    request = _read(outline.encode_outline(review))
    request.object = request.object and outline.as_outline(request.object)
    return request


def write_response(uid: str, decision: Decision) -> bytes:
    response = _Response(uid, True)
    if decision.patch:
        response.patch_type = "JSONPatch"
        response.patch = _encode(decision.patch)
    for finding in decision.findings:
        if finding.action is not Action.PATCH:
            _report(decision, response)
            break
    return _encode(_Answer("admission.k8s.io/v1", "AdmissionReview", response))


def _report(decision: Decision, response: _Response) -> None:
    denials, notes = [], []
    for finding in decision.findings:
        if finding.action is Action.DENY:
            denials.append(f"podkeel {finding.summary}")
        elif prefix := _WARNING_PREFIXES.get(finding.action):
            notes.append(prefix + finding.summary)
    if denials:
        response.allowed = False
        response.status = _Status(403, "Forbidden", _joined(denials, _DENIAL_CHARACTERS))
    if notes:
        response.warnings = _warnings(notes)
        response.audit_annotations = {"findings": _joined(notes, _AUDIT_CHARACTERS)}
        if decision.withheld_patch:
            response.audit_annotations["withheld-patch"] = _audit_patch(decision.withheld_patch)


def _joined(texts: list[str], limit: int) -> str:
    return clip(printable(clip("; ".join(texts), limit)), limit)


def _warnings(notes: list[str]) -> list[str]:
    warnings: list[str] = []
    room = _ALL_WARNINGS_CHARACTERS - _WARNING_CHARACTERS
    for note in notes:
        warning = _joined([note], _WARNING_CHARACTERS)
        room -= len(warning)
        if room < 0:
            return [*warnings, f"podkeel: {len(notes) - len(warnings)} more; see its log"]
        warnings.append(warning)
    return warnings


def _audit_patch(patch: list[Json]) -> str:
    encoded = _encode(patch)
    if len(encoded) > _AUDIT_PATCH_BYTES:
        return f"left out: {len(encoded)} bytes; podkeel check shows it"
    return encoded.decode()
