"""A request to paste into a shell, for a first look at a server that has no cluster."""

import json
import shlex

_REVIEW = {
    "apiVersion": "admission.k8s.io/v1",
    "kind": "AdmissionReview",
    "request": {
        "uid": "1",
        "kind": {"version": "v1", "kind": "Pod"},
        "operation": "CREATE",
        "namespace": "default",
        "object": {"metadata": {"name": "web-1", "labels": {"app": "web"}}, "spec": {}},
    },
}
_SHOW_PATCH = (
    "import base64, json, sys; answer = json.load(sys.stdin)['response']; "
    "print(json.dumps(json.loads(base64.b64decode(answer['patch'])) "
    "if 'patch' in answer else answer, indent=2))"
)


def curl_line(host: str, port: int) -> str:
    url = f"https://{f'[{host}]' if ':' in host else host}:{port}/mutate"
    review = shlex.quote(json.dumps(_REVIEW, separators=(",", ":")))
    header = "'Content-Type: application/json'"
    return f'curl -sk {url} -H {header} -d {review} | python3 -c "{_SHOW_PATCH}"'
