- apiGroups:
  - modelpact.dev
  resources:
  - modeldeployments
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - modelpact.dev
  resources:
  - modeldeployments/status
  verbs:
  - patch
- apiGroups:
  - modelpact.dev
  resources:
  - modeldeployments/finalizers
  verbs:
  - update
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - configmaps
  - services
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
