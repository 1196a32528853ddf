"""The configuration and command line of each program on the node."""

import json
import resource

from modelpact.sandbox.cluster.controlplane import SERVICES
from tests.e2e.node import images, programs
from tests.e2e.node.machine import ADDRESS, BRIDGE, PODS


def containerd(state):
    ipam = {
        "type": "host-local",
        "ranges": [[{"subnet": str(PODS), "gateway": ADDRESS}]],
        "routes": [{"dst": str(SERVICES)}],
    }
    bridge = {"type": "bridge", "bridge": BRIDGE, "isGateway": True, "hairpinMode": True, "ipam": ipam}
    (state / "cni").mkdir()
    (state / "cni/pods.conflist").write_text(
        json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
    )
    (state / "containerd.toml").write_text(f"""\
version = 2
# It would make /opt/containerd on the host.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.PAUSE}"
# Lowering an OOM score takes a capability that root lacks in many CI machines.
restrict_oom_score_adj = true
# A profile would be loaded into the host's kernel.
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{programs.debian()}/usr/lib/cni"
conf_dir = "{state}/cni"
""")
    return ["containerd", f"--config={state}/containerd.toml"]


def kubelet(state, authority, kubeconfig):
    serving = authority.server("kubelet", [ADDRESS])
    signals = ("memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available")
    configuration = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": ADDRESS,
        "tlsCertFile": str(serving.certificate),
        "tlsPrivateKeyFile": str(serving.key),
        "authentication": {"x509": {"clientCAFile": str(authority.certificate)}},
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/plugins/volume",
        # Take the host as it is.
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        # A full disk on the host must not cost an image that cannot be pulled again.
        "evictionHard": dict.fromkeys(signals, "0%"),
        "imageGCHighThresholdPercent": 100,
    }
    (state / "kubelet.json").write_text(json.dumps(configuration))
    return ["kubelet", f"--config={state}/kubelet.json", f"--kubeconfig={kubeconfig}", f"--node-ip={ADDRESS}"]


def kube_proxy(kubeconfig):
    return [
        "kube-proxy",
        f"--kubeconfig={kubeconfig}",
        f"--cluster-cidr={PODS}",
        "--oom-score-adj=0",
        # Zero leaves the host's connection tracking as it is.
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
    ]


def coredns(state, kubeconfig):
    (state / "Corefile").write_text(f"""\
cluster.local {{
    bind {ADDRESS}
    errors
    kubernetes {{
        kubeconfig {kubeconfig} sandbox
    }}
}}
""")
    return ["coredns", f"-conf={state}/Corefile"]
