# For a member that is joined by hand. It lets the hub write in the namespace `apps`; repeat the RoleBinding for each other one.
apiVersion: v1
kind: Namespace
metadata: {name: quintet-member}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: hub, namespace: quintet-member}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: quintet-copies}
rules:
  # The copies, and what follows them.
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [configmaps, serviceaccounts, services], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
  # To find replicas that cannot start.
  - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # For spec.autoscaling.
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  # To see when an autoscaler that has scaled a copy is gone. Everything else works without it.
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: quintet-copies, namespace: apps}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quintet-copies}
subjects: [{kind: ServiceAccount, name: hub, namespace: quintet-member}]
---
# For the SyncTarget's capacity, and to see that a namespace has gone with the controller's rights in it. Everything else works without it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: quintet-capacity}
rules: [{apiGroups: [""], resources: [nodes, namespaces], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: quintet-capacity}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: quintet-capacity}
subjects: [{kind: ServiceAccount, name: hub, namespace: quintet-member}]
---
# Not bound. For splits with copySecrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: quintet-secrets}
rules: [{apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}]
---
# Not bound. For splits with createNamespace, which also need quintet-copies bound for the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: quintet-namespaces}
rules: [{apiGroups: [""], resources: [namespaces], verbs: [get, create]}]
