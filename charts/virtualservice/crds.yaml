---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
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
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .spec.heard
      name: Heard
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What the pods of a Service or a workload have been seen to call. A workload's record has the kind at the end of its name, as in worker.deployment.
        properties:
          spec:
            description: The calls that have been seen.
            properties:
              callees:
                additionalProperties:
                  properties:
                    seen:
                      description: When the call was last seen. It lags by up to half of --silence-after.
                      format: date-time
                      type: string
                  required:
                  - seen
                  type: object
                default: {}
                description: Keyed by a Service's `namespace/name` or a ServiceEntry's host, so that replicas add entries without conflict.
                type: object
              connectionsKnown:
                description: Whether the connections that stay open are known without that wait, as they are from Prometheus.
                type: boolean
              heard:
                description: When one of the pods last sent a log, or had a log stream open. It lags by up to half of --silence-after.
                format: date-time
                nullable: true
                type: string
              heardSince:
                description: Since when the pods have been heard without a break. Only that time counts against a callee.
                format: date-time
                nullable: true
                type: string
              podsSeen:
                description: When the caller was first seen with pods whose settings the controller cannot read. A connection is logged when it closes, so those of these pods are known once the pods have gone.
                format: date-time
                nullable: true
                type: string
              seeded:
                description: When Prometheus was asked for earlier calls. Remove this field to have it asked again.
                format: date-time
                nullable: true
                type: string
            type: object
          status:
            description: What the controller made of the calls.
            nullable: true
            properties:
              message:
                description: The state in words, with its reason.
                type: string
              settings:
                description: The controller's settings, from which the commands repeat its reasoning.
                properties:
                  domain:
                    description: The cluster's DNS domain.
                    type: string
                  istioNamespace:
                    description: Where istiod and its mesh configuration are.
                    type: string
                  lazyRoutes:
                    default: false
                    description: Whether a host stays lazy under a route that sets only timeouts and retries.
                    type: boolean
                  logMissesOnly:
                    default: false
                    description: Whether restricted callers log their first calls alone.
                    type: boolean
                  observeOnly:
                    default: false
                    description: Whether every caller is only observed, whatever its annotation says.
                    type: boolean
                  ownService:
                    description: The Service that receives access logs.
                    type: string
                  rootNamespace:
                    description: Where Istio's mesh-wide policies are.
                    type: string
                required:
                - domain
                - istioNamespace
                - ownService
                - rootNamespace
                type: object
              state:
                description: Restricted if the caller has a Sidecar that the controller wrote, else Observing.
                enum:
                - Restricted
                - Observing
                type: string
              warnings:
                additionalProperties:
                  type: string
                description: What needs attention, by the reason of the Event that announced it.
                type: object
            required:
            - message
            - settings
            - state
            type: object
        required:
        - spec
        title: CallRecord
        type: object
    served: true
    storage: true
    subresources:
      status: {}
