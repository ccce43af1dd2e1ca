---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: callrecords.quintet.dev
spec:
  group: quintet.dev
  names:
    kind: CallRecord
    plural: callrecords
    singular: callrecord
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What the pods of the Service of the same name have been seen to call.
        properties:
          spec:
            description: The calls that have been seen.
            properties:
              callees:
                additionalProperties:
                  properties:
                    seen:
                      description: When the call was learned.
                      format: date-time
                      type: string
                  required:
                  - seen
                  type: object
                default: {}
                description: Keyed by the callee's `namespace/name`, so that replicas add entries without conflict.
                type: object
            type: object
        required:
        - spec
        title: CallRecord
        type: object
    served: true
    storage: true
