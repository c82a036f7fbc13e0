# The same spread and softening that podkeel gives a Deployment's pod, without its exceptions.
package system

pod := input.request.object

labels := pod.metadata.labels

revision := {"pod-template-hash": labels["pod-template-hash"]}

identity := object.filter(labels, [
	"app", "k8s-app", "component", "role",
	"app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/component",
])

required := object.get(pod.spec, ["affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution"], [])

softened := [{"weight": 100, "podAffinityTerm": object.union(term, {"labelSelector": {"matchLabels": revision}})} |
	some term in required
	object.subset(labels, term.labelSelector.matchLabels)
]

soft := {"whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": object.union(identity, revision)}}

node_skew := 1 if count(softened) > 0

else := 3

spread := [{"op": "add", "path": "/spec/topologySpreadConstraints", "value": [
	object.union(soft, {"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "nodeTaintsPolicy": "Honor"}),
	object.union(soft, {"topologyKey": "kubernetes.io/hostname", "maxSkew": node_skew}),
]}] if not pod.spec.topologySpreadConstraints

else := []

soften := [
	{"op": "remove", "path": "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution"},
	{"op": "add", "path": "/spec/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution", "value": softened},
] if count(softened) > 0

else := []

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {
		"uid": input.request.uid,
		"allowed": true,
		"patchType": "JSONPatch",
		"patch": base64.encode(json.marshal(array.concat(spread, soften))),
	},
}
