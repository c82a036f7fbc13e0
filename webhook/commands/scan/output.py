"""A scan's report as text, JSON and HTML. Text and HTML open with what to do first."""

import secrets
from collections import Counter
from collections.abc import Iterator

import msgspec
lazy import jinja2

from webhook.commands.scan import summary
from webhook.commands.scan.report import Report, format_size
from webhook.commands.scan.summary import Group
from webhook.commands.terminal import Terminal
from webhook.text import count, printable

_COLOURS = {"high": "red", "medium": "yellow", "low": "cyan", "info": "bright_black"}
_FAINT = "bright_black"
_MOST_NAMESPACES = 10
# Of each group.
_MOST_CASES = {"high": 5, "medium": 3, "low": 3, "info": 1}


def as_text(report: Report, terminal: Terminal, show_all: bool) -> Iterator[str]:
    paint = terminal.paint
    worst = Counter(each.severity for each in report.subjects())
    yield paint(
        f"{count(len(report.workloads), 'workload')}, {count(report.pods, 'pod')}: "
        f"{worst['high']} high, {worst['medium']} medium, {worst['low']} low; "
        f"{summary.held_total(report)} held",
        bold=True,
    )
    yield from (paint(f"{each}.") for each in report.basis)
    yield from (paint(f"Not seen: {each}.", "yellow") for each in report.unseen)
    yield from _namespace_table(report, terminal, show_all)
    for heading, section in summary.sections(report):
        yield from ("", paint(heading, bold=True))
        for group in section:
            yield from _group_lines(group, terminal, show_all)


def _namespace_table(report: Report, terminal: Terminal, show_all: bool) -> Iterator[str]:
    rows = summary.by_namespace(report)
    shown = rows if show_all else rows[:_MOST_NAMESPACES]
    if not shown:
        return
    header = ("NAMESPACE", "HIGH", "MEDIUM", "LOW", "HELD NODES", "WORKLOADS")
    width = max(len(row[0]) for row in (header, *shown))
    yield ""
    for name, *cells in (header, *shown):
        line = "  ".join(
            f"{cell:>{len(title)}}" for cell, title in zip(cells, header[1:], strict=True)
        )
        yield terminal.paint(f"{name:<{width}}  {line}")
    if len(rows) > len(shown):
        yield terminal.paint(f"and {len(rows) - len(shown)} more (--all)", _FAINT)


def _group_lines(group: Group, terminal: Terminal, show_all: bool) -> Iterator[str]:
    paint, indent, shared = terminal.paint, " " * 9, group.shared_detail
    heading = f"{group.heading}: {shared}" if shared else group.heading
    yield f"  {paint(f'{group.severity:<6}', _COLOURS[group.severity])} {paint(heading)}"
    shown = group.cases if show_all else group.cases[: _MOST_CASES[group.severity]]
    for case in shown:
        if line := ": ".join(filter(None, (case.title, "" if shared else case.detail))):
            yield paint(f"{indent}  {line}")
    if len(group.cases) > len(shown):
        yield paint(f"{indent}  and {len(group.cases) - len(shown)} more (--all)", _FAINT)
    likewise = "  # and likewise the others" if group.command and len(group.cases) > 1 else ""
    yield paint(f"{indent}fix: {group.fix}{likewise}", "green")


def as_json(report: Report) -> Iterator[bytes]:
    yield msgspec.json.encode(report)
    yield b"\n"


def as_html(report: Report) -> Iterator[bytes]:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        # Escaping leaves control characters, which a terminal obeys if the file is ever printed.
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").stream(
        report=report,
        zones=report.zone_names(),
        worst=Counter(each.severity for each in report.subjects()),
        namespaces=summary.by_namespace(report),
        sections=summary.sections(report),
        nonce=secrets.token_urlsafe(),
        size=format_size,
        count=count,
    )
    page.enable_buffering(100)
    return (piece.encode() for piece in page)
