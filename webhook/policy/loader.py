"""Loads a policy file, or a folder of them, as one set: whole or not at all."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from webhook.errors import InputError, SeveralErrors
from webhook.files.match import Match
from webhook.files.models import explain
from webhook.files.parsing import Document, Mapping, parse
from webhook.files.reading import SUFFIXES, files_under, read_text, source_name
from webhook.policy.format import Policy
from webhook.policy.index import MatchIndex
from webhook.rules import DEFAULT_RULE_NAMES
from webhook.rules.contract import Rule

LARGEST_SET_BYTES = 4 * 2**20
_MOST_REPORTED = 20


class PolicySet:
    def __init__(self, policies: Iterable[Policy]) -> None:
        self.policies = sorted(policies, key=lambda policy: policy.metadata.name)
        self.index = MatchIndex([(policy.spec.match, policy) for policy in self.policies])
        self._names = {*policy.spec.rules.names for policy in self.policies}
        self.read_namespace_labels = any(map(_reads_namespace_labels, self.policies))

    def has(self, rule_type: type[Rule]) -> bool:
        return rule_type.name in self._names

    def judge(self, kind: str) -> bool:
        named = (*each.spec.rules.by_name.values() for each in self.policies)
        return any(kind in rule.kinds for rule in named)

    def rules[Wanted: Rule](self, rule_type: type[Wanted]) -> list[Wanted]:
        """The rule as each policy that names it has set it."""
        found = (policy.spec.rules.by_name.get(rule_type.name) for policy in self.policies)
        return [rule for rule in found if isinstance(rule, rule_type)]


def _reads_namespace_labels(policy: Policy) -> bool:
    spec = policy.spec
    options = [value for rule in spec.rules.by_name.values() for _, value in rule]
    matches = [spec.match, *(each.match for each in spec.exemptions), *options]
    return spec.mode == "opt-in" or any(
        isinstance(each, Match) and each.namespace_selector for each in matches
    )


def built_in() -> PolicySet:
    spec = {"mode": "enforce", "rules": dict.fromkeys(DEFAULT_RULE_NAMES)}
    return from_spec("built-in", Document("built-in", 0, spec))


def from_spec(name: str, spec: Document) -> PolicySet:
    header = {"apiVersion": "podkeel.dev/v1", "kind": "Policy", "metadata": {"name": name}}
    whole = Mapping({**header, "spec": spec.data})
    whole.lines = {"spec": spec.line}
    return from_documents(spec.source, [spec._replace(data=whole)])


def load(path: Path) -> PolicySet:
    return from_texts(str(path), read(path))


def read(path: Path) -> dict[str, str]:
    """The text of each policy file, by name."""
    texts, size = {}, 0
    for file in files_under(path, recurse=False):
        text = texts[source_name(file)] = read_text(file, LARGEST_SET_BYTES)
        size += len(text)
        if size > LARGEST_SET_BYTES:
            raise InputError(str(path), None, "holds more than the limit of 4 MiB of policies")
    return texts


def from_texts(origin: str, texts: dict[str, str]) -> PolicySet:
    documents = (
        document for source, text in texts.items() for document in parse(source, text, strict=True)
    )
    return from_documents(origin, documents)


def from_documents(origin: str, documents: Iterable[Document | InputError]) -> PolicySet:
    policies: list[Policy] = []
    places: dict[str, str] = {}
    problems: list[InputError] = []
    for document in documents:
        if len(problems) >= _MOST_REPORTED:
            break
        if isinstance(document, InputError):
            problems.append(document)
            continue
        try:
            policy = Policy.model_validate(document.data)
        except ValidationError as failure:
            problems += [document.error(path, message) for path, message in explain(failure)]
            continue
        name, path = policy.metadata.name, ("metadata", "name")
        if name in places:
            problem = f"metadata.name: a policy named {name} is already at {places[name]}"
            problems.append(document.error(path, problem))
        places[name] = f"{document.source}:{document.line_of(path)}"
        policies.append(policy)
    if not problems and not policies:
        hint = f"in a folder, files must end in {', '.join(SUFFIXES)}"
        problems.append(InputError(origin, None, f"holds no policy ({hint})"))
    if problems:
        raise SeveralErrors(problems[:_MOST_REPORTED])
    return PolicySet(policies)
