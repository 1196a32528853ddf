"""A node that runs a pod's containers as local processes, from the pod spec alone, as a kubelet would."""
