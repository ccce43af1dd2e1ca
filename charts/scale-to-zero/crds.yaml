---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: elastiservices.elasti.truefoundry.com
spec:
  group: elasti.truefoundry.com
  names:
    kind: ElastiService
    plural: elastiservices
    singular: elastiservice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .spec.scaleTargetRef.name
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Scales a workload to zero while it is idle, and wakes it on the next request.
        properties:
          spec:
            description: Lets the workload behind a Service sleep while it is idle.
            properties:
              autoscaler:
                description: An autoscaler of the same workload. An HPA needs nothing from us. KEDA is not supported.
                nullable: true
                properties:
                  name:
                    type: string
                  type:
                    enum:
                    - hpa
                    - keda
                    type: string
                required:
                - name
                - type
                type: object
              cooldownPeriod:
                description: Seconds without activity before the workload may sleep. Omitted or 0 means 900.
                format: int32
                maximum: 604800.0
                minimum: 0.0
                nullable: true
                type: integer
              enabledPeriod:
                description: 'When sleeping is allowed. Not supported: the workload stays awake.'
                nullable: true
                properties:
                  duration:
                    nullable: true
                    type: string
                  schedule:
                    nullable: true
                    type: string
                type: object
              minTargetReplicas:
                description: How many replicas a wake-up starts. Defaults to 1.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              probeResponse:
                description: 'Answers to health checks while asleep. Not supported: the workload stays awake.'
                items:
                  additionalProperties: true
                  type: object
                nullable: true
                type: array
              scaleTargetRef:
                description: The workload behind that Service.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    enum:
                    - Deployment
                    - StatefulSet
                    - Rollout
                    - deployments
                    - rollouts
                    type: string
                  name:
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              service:
                description: The Service that clients call, in this namespace.
                type: string
              triggers:
                description: The workload is idle while every trigger is below its threshold. With none, it never sleeps by itself.
                items:
                  properties:
                    metadata:
                      additionalProperties: true
                      description: '`query` and `threshold`; optionally `serverAddress`, `uptimeFilter` and `headers`.'
                      nullable: true
                      type: object
                    type:
                      enum:
                      - prometheus
                      type: string
                  required:
                  - type
                  type: object
                nullable: true
                type: array
            required:
            - scaleTargetRef
            - service
            type: object
          status:
            nullable: true
            properties:
              conditions:
                default: []
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastReconciledTime:
                description: When the mode last changed.
                format: date-time
                nullable: true
                type: string
              lastScaledUpTime:
                description: When the workload was last seen active. The cooldown runs from here.
                format: date-time
                nullable: true
                type: string
              mode:
                description: '`proxy` while requests go to the resolver, `serve` while they go straight to the pods.'
                nullable: true
                type: string
              observedGeneration:
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: ElastiService
        type: object
    served: true
    storage: true
    subresources:
      status: {}
