"""The group, and the labels, annotations and ports that users can rely on."""

GROUP = "modelpact.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
MANAGER = "modelpact"

MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MODEL_LABEL = f"{GROUP}/model"
POOL_LABEL = f"{GROUP}/pool"
# On the ConfigMap that holds what a member asks of a pool. Its value is the pool's name.
PLACEMENT_LABEL = f"{GROUP}/placement"
# With a resource's name, the label of each pod of a pool that serves it. Its value is the pool's name.
SERVES_PREFIX = f"serves.{GROUP}/"
REVISION_LABEL = f"{GROUP}/revision"
# In place of MODEL_LABEL, on the pods of a revision that has a Deployment of its own for its steps.
CANDIDATE_LABEL = f"{GROUP}/candidate"
# On each of those pods that the operator has seen ready.
WAS_READY_LABEL = f"{GROUP}/was-ready"
PROMOTE_ANNOTATION, ABORT_ANNOTATION = f"{GROUP}/promote", f"{GROUP}/abort"
VERIFY_AT_ANNOTATION = f"{GROUP}/verify-at"
RETRY_UPGRADE_ANNOTATION = f"{GROUP}/retry-upgrade"
# On a pod: its agent's image as we gave it, which an admission webhook may rewrite in the container.
AGENT_ANNOTATION = f"{GROUP}/agent-image"

DEPLOYMENT_MODE_ANNOTATION, MODEL_MESH = "serving.kserve.io/deploymentMode", "ModelMesh"
# In a staging Job: what starts each key of the stage's own Secret, and where its claim is mounted.
STAGING_PREFIX, STAGING_DIR = "STAGING_", "MODELPACT_STAGING_DIR"
# In an agent: where a Secret is mounted. The braces take the prefix of that Secret's variables.
CREDENTIALS_DIR = "MODELPACT_{}CREDENTIALS_DIR"
# In an agent, what starts a copy of each variable that came from a Secret when the container started.
AT_START_PREFIX = "MODELPACT_AT_START_"
# What starts a key of the model's Secret that is meant for the evaluation data alone.
EVALUATION_PREFIX = "EVALUATION_"
# In an agent, as NAME=PATH: the claim that holds the evaluation data, and where it is mounted.
EVALUATION_CLAIM = "MODELPACT_EVALUATION_CLAIM"
# In an agent, as NAME=PATH: the Secret of the package index, and where it is mounted.
INDEX_SECRET = "MODELPACT_INDEX_SECRET"
# In both containers of a pod that runs Triton: the pod's first address.
POD_IP = "MODELPACT_POD_IP"

# In a pool's Triton, what follows a model's name to make it private to a revision. No served name can hold
# it, and the Python backend, which refuses most punctuation in a name, takes it.
PRIVATE_SEPARATOR = "@"

HTTP_PORT = 8000
GRPC_PORT = 8001
METRICS_PORT = 8002
AGENT_PORT = 8090
