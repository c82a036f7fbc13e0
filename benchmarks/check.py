"""`podkeel check` on one file and on many workloads."""

import statistics

import yaml

from benchmarks import workloads
from benchmarks.commands import timed
from tests.harness.programs import ROOT


def run(home):
    output = home / "output"
    times = [timed(output, "check", ROOT / "examples/shop.yaml")[0] for _ in range(11)]
    print(f"one file: {statistics.median(times):.2f} s")
    for count in (2500, 10_000):
        path = home / "all.yaml"
        path.write_text(
            yaml.dump_all(map(workloads.deployment, range(count)), Dumper=yaml.CSafeDumper)
        )
        for form in ("text", "json", "sarif"):
            seconds, peak = timed(output, "check", path, "-o", form)
            assert f"w{count - 1}" in output.read_text()
            print(
                f"{count} workloads ({path.stat().st_size / 1e6:.0f} MB), {form}: "
                f"{seconds:.1f} s, {peak:.0f} MiB",
                flush=True,
            )
