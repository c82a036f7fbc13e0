"""Turns a YAML parser's complaint into the mistake that a person is likely to have made."""

import yaml

from webhook.errors import InputError

UNRENDERED = "this is an unrendered template ({{ ... }}); render it first, as with helm template"
UNRENDERED_OR_TEXT = f"{UNRENDERED}, or if it is text, quote it or indent it in a | block"
NO_BREAK_SPACE = "a no-break space, as pasted from a web page, stands where a plain one should"


def explained(error: yaml.YAMLError, text: str, source: str, first_line: int) -> InputError:
    lines = text.splitlines()
    if "{{" in text and (action := _template_action(text, lines)) is not None:
        return InputError(source, first_line + action, UNRENDERED_OR_TEXT)
    index, problem = _complaint(error, text)
    written = "".join(lines[index : index + 1])
    if "\t" in written[: len(written) - len(written.lstrip())]:
        problem += "; indent with spaces, not tabs"
    elif written.startswith("```"):
        problem += "; remove the Markdown fence"
    elif "\xa0" in "".join(lines[max(index - 1, 0) : index + 1]):
        # The parser often notices a line late.
        index, problem = index - ("\xa0" not in written), NO_BREAK_SPACE
    return InputError(source, first_line + index, problem)


def _complaint(error: yaml.YAMLError, text: str) -> tuple[int, str]:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return error.problem_mark.line, f"not valid YAML: {error.problem}"
    index = text.encode().count(b"\n", 0, getattr(error, "position", 0))
    return index, "not valid YAML: it holds a control character"


def _template_action(text: str, lines: list[str]) -> int | None:
    """The line of a {{ that broke the parser. One inside a text value, as for Vault, is data."""
    try:
        # No value may start with @, though any may hold one.
        for _ in yaml.parse(text.replace("{{", "@{"), yaml.CSafeLoader):
            pass
    except yaml.YAMLError as error:
        if mark := getattr(error, "problem_mark", None):
            # Between brackets, it is the brace after the @ that ends an unquoted value.
            written = "".join(lines[mark.line : mark.line + 1])
            if "{{" in written[max(mark.column - 1, 0) : mark.column + 2]:
                return int(mark.line)
    return None
