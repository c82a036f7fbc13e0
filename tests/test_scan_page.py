"""The heat map agrees with the findings beside it."""

import re
from datetime import UTC, datetime

import pytest

from webhook.commands.scan.output import as_html
from webhook.commands.scan.report import Report
from webhook.commands.scan.tally import Tally


@pytest.mark.parametrize(
    ("replicas", "heat"),
    [("211", "111"), ("220", "220"), ("411", "311"), ("300", "400"), ("110", "110")],
)
def test_only_an_even_spread_is_green(replicas, heat):
    zones = {zone: int(count) for zone, count in zip("abc", replicas, strict=True) if count != "0"}
    nodes = [f"node-{number}" for number in range(sum(zones.values()))]
    tally = Tally(is_service=True, zones=zones, nodes=nodes)
    workload = tally.report(("shop", "Deployment", "web"), list("abc"))
    cluster_zones = dict.fromkeys("abc", 2)
    report = Report(datetime.now(UTC), None, 0, cluster_zones, [], [], 0, 0, [], [workload])
    assert "".join(re.findall(r'"zone heat(\d)"', "".join(as_html(report)))) == heat
