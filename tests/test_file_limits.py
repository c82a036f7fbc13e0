"""Files past a limit are refused by name, under a cap on memory and processor time."""

import json

import pytest

from tests.harness.programs import ROOT
from tests.harness.server import CAPPED, podkeel

SHOP = ROOT / "examples/shop.yaml"


def multiplying(levels):
    """A Pod whose aliases stand for about 10**levels values."""
    rows = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, levels + 1)]
    return "\n".join(["---", "apiVersion: v1", "kind: Pod", "l0: &l0 x", *rows, ""])


@pytest.mark.parametrize(
    ("arguments", "text", "cause"),
    [
        (["-"], multiplying(30), "aliases expand to more than"),
        (["-"], multiplying(4) * 10_000, "aliases expand to more than"),
        (["-"], "a: " + "[" * 2_000_000, "nest"),
        ([SHOP, "--policies", "-"], multiplying(30), "aliases expand to more than"),
        ([SHOP, "--policies", "-"], "a: " + "[" * 2_000_000, "nest"),
    ],
    ids=["aliases", "aliases in many documents", "nesting", "policy aliases", "policy nesting"],
)
def test_yaml_that_would_explode_is_refused(arguments, text, cause):
    result = podkeel("check", *arguments, stdin=text, launcher=CAPPED)
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [(["/dev/zero"], "256 MiB"), ([SHOP, "--policies", "/dev/zero"], "4 MiB")],
)
def test_an_endless_file_is_refused(arguments, limit):
    result = podkeel("check", *arguments, launcher=CAPPED)
    assert result.returncode == 2
    assert f"larger than the limit of {limit}" in result.stderr


def test_ordinary_aliases_never_add_up_to_the_limit():
    labels = json.dumps({f"k{n}": "v" for n in range(50)})
    one = f"---\napiVersion: v1\nkind: Pod\nmetadata: {{labels: &l {labels}, annotations: *l}}\n"
    assert "3000 workloads" in podkeel("check", "-", "-q", stdin=one * 3000).stdout
