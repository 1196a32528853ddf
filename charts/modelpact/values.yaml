# The operator's image, which is also the agent's. None is published: docs/install.md says how to build one.
image:
  repository: modelpact
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace. For model pods, see defaults.imagePullSecrets.
  pullSecrets: []

# The namespaces to serve, which must exist. Empty means all. With a list, the operator gets only Roles.
namespaces: []

# Name no user or group in any pod, so that the cluster can assign them. OpenShift needs this.
anyUserId: false

# The keys of labels that are copied from a ModelDeployment or ModelPool to its children and running pods, such as
# [team, cost-center]. No pod is rolled. Keys that selectors, Argo CD, Flux or kubectl's pruning rely on are refused.
propagateLabels: []

# What new revisions of a model get. Changing these rolls no pod.
defaults:
  tritonImage: nvcr.io/nvidia/tritonserver:25.10-py3
  # Empty means the operator's image.
  agentImage: ""
  # A prefix that replaces the registry of Triton images, such as mirror.example.com/nvcr.
  registryMirror: ""
  # Names of Secrets, which each namespace with models must hold.
  imagePullSecrets: []
  # Requests and limits of cpu, memory and ephemeral-storage, as in {limits: {cpu: 2, memory: 4Gi}}. Each amount
  # that a resource sets wins. See docs/quotas.md.
  resources:
    triton: {}
    agent: {}

# Moves running models to the agent image too. Each needs room for one more pod: see docs/upgrade.md.
agentUpgrade:
  enabled: false
  # How many resources move at a time.
  atOnce: 1
  # The least time from one start to the next.
  pause: 1m
  # After this long, a new pod that cannot start is removed, and the next resource's upgrade starts.
  patience: 10m

# Tries each running model that names no image on defaults.tritonImage, and moves those that pass. Each needs
# room for one more pod: see docs/upgrade.md.
tritonUpgrade:
  enabled: false
  # With `enabled`, every model gets its verdict, and none moves.
  dryRun: false
  # A trial starts when fewer upgrades than this are under way, of Triton and of agents together.
  atOnce: 1
  # The least time from the start of any upgrade to that of a trial.
  pause: 1m

# Where models' Python packages come from. A change restarts no pod: see docs/requirements.md.
packages:
  # With false, a model may use only the packages of its Triton image.
  install: true
  # A simple index, such as https://pypi.example.com/simple. Empty means PyPI.
  index: ""
  # A proxy to reach it through, such as http://proxy.example.com:3128.
  proxy: ""
  # A Secret in each namespace whose models install packages, with any of username, password, ca.crt and proxy.
  secretName: ""

endpoints:
  # Where an EndpointContract may point, besides the pods of its own namespace. Each is HOST or *.DOMAIN, with
  # or without :PORT, or a network such as 10.1.0.0/16. Every tenant can send requests to these.
  allowedHosts: []

crds:
  # They upgrade with the chart, and stay when it is uninstalled.
  install: true

userRoles:
  # ClusterRoles that add modelpact's kinds to the built-in view, edit and admin roles.
  create: true

# One replica leads, and the others stand by.
replicas: 2

log:
  format: json
  level: info

resources:
  requests: {cpu: 50m, memory: 160Mi}
  limits: {memory: 512Mi}

podDisruptionBudget:
  enabled: true

# Labels are for your Prometheus or Grafana to select these by. The first two need the Prometheus operator's CRDs.
monitoring:
  podMonitors:
    # One for the operator, and one for every model's Triton. Autoscaling reads the latter's series.
    enabled: false
    # Autoscaling takes rates over a minute, so keep this at 30s or less.
    interval: 15s
    labels: {}
  rules:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# These need a network plugin that enforces them. Peers and rules are written as in a NetworkPolicy.
networkPolicy:
  operator:
    enabled: false
    # Who may read /metrics. Empty means nobody.
    metricsFrom: []
    # Empty leaves egress open. Rules must let the operator reach the API server and the model pods.
    egress: []
  models:
    # In these namespaces, only the operator and the namespace's model pods may reach a model pod's agent.
    namespaces: []
    # Who may reach Triton's HTTP, gRPC and metrics ports there. Required with namespaces.
    # The namespace's model pods may reach its gRPC port too, to compare a candidate with the serving revision.
    clientsFrom: []

# Settings of the operator's pods.
podAnnotations: {}
podLabels: {}
env: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# Empty spreads the replicas over nodes and zones where it can.
topologySpreadConstraints: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
