{{- /* Admission policies are cluster-scoped, so a release that manages only some namespaces has none. */ -}}
{{- if not (include "quintet.watchNamespaces" .) }}
{{- $prefix := include "quintet.qualifiedName" (dict "root" .) }}
{{- $scaleOnly := dict "root" . "namespace" "" "name" (print $prefix "-scale-only") }}
---
# Keeps the controller from changing a workload's spec, since RBAC cannot limit a patch to some fields.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "quintet.metadata" $scaleOnly | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets], operations: [UPDATE]}
      - {apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts], operations: [UPDATE]}
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "quintet.instance" . }}"
  validations:
    - expression: object.spec == oldObject.spec
      message: scale-to-zero may change a workload only through /scale
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "quintet.metadata" $scaleOnly | nindent 2 }}
spec:
  policyName: {{ $scaleOnly.name }}
  validationActions: [Deny]
{{- $withheldPods := dict "root" . "namespace" "" "name" (print $prefix "-withheld-pods") }}
---
# Keeps withheld pods out of a Service's EndpointSlices. A server-side apply of the Service resets its selector, but
# leaves the label quintet.dev/pods-withheld, which Kubernetes copies to the EndpointSlices.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "quintet.metadata" $withheldPods | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    objectSelector:
      matchLabels:
        quintet.dev/pods-withheld: "true"
        endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io
    resourceRules:
      - {apiGroups: [discovery.k8s.io], apiVersions: [v1], resources: [endpointslices], operations: [CREATE, UPDATE]}
  matchConditions:
    # The selector also picks the update that removes the label.
    - name: still-withheld
      expression: '"quintet.dev/pods-withheld" in object.metadata.labels'
  validations:
    - expression: object.endpoints == null || object.endpoints.size() == 0
      message: >-
        scale-to-zero keeps the pods out of this Service while they start or stop.
        If it no longer runs, remove the Service's label quintet.dev/pods-withheld
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "quintet.metadata" $withheldPods | nindent 2 }}
spec:
  policyName: {{ $withheldPods.name }}
  validationActions: [Deny]
{{- end }}
