# The keys of each tool that evictionAnnotations knows. A test holds this to the server's list.
cluster-autoscaler: [cluster-autoscaler.kubernetes.io/safe-to-evict]
karpenter: [karpenter.sh/do-not-disrupt]
karpenter-v0: [karpenter.sh/do-not-evict]
descheduler: [descheduler.alpha.kubernetes.io/prefer-no-eviction]
gke: [cloud.google.com/extended-duration-pods]
cast-ai: [autoscaling.cast.ai/removal-disabled, beta.evictor.cast.ai/eviction-disabled]
spot-ocean: [spotinst.io/restrict-scale-down]
