---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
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
    - jsonPath: .status.sleepsAt
      name: Sleeps at
      type: string
    - jsonPath: .status.sleep.since
      name: Asleep for
      type: date
    - jsonPath: .status.keptAwakeBy
      name: Kept awake by
      priority: 1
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
                description: An autoscaler of the same workload. KEDA is paused during sleep, and otherwise kept from scaling to zero. An HPA needs no entry here.
                nullable: true
                properties:
                  name:
                    description: The name of its ScaledObject or HorizontalPodAutoscaler.
                    type: string
                  type:
                    description: Which kind of autoscaler it is.
                    enum:
                    - hpa
                    - keda
                    type: string
                required:
                - name
                - type
                type: object
              awakeHours:
                description: When the workload is kept awake, such as `Mon-Fri 08:00-19:00 Europe/Berlin`. At other times it may sleep.
                nullable: true
                type: string
              cooldownPeriod:
                default: 900
                description: Seconds without activity before the workload may sleep. Omitted or 0 means 900.
                format: int32
                maximum: 604800.0
                minimum: 0.0
                nullable: true
                type: integer
              enabledPeriod:
                description: When sleeping is allowed. At other times the workload is kept awake. Omitted means always.
                nullable: true
                properties:
                  duration:
                    default: 24h
                    description: How long it lasts, such as `90m` or `12h`.
                    nullable: true
                    type: string
                  schedule:
                    default: 0 0 * * *
                    description: 'When each period starts: five cron fields, in UTC unless prefixed with `CRON_TZ=<zone>`.'
                    nullable: true
                    type: string
                type: object
              minTargetReplicas:
                description: How many replicas a wake-up starts. Omitted means as many as the workload had before it slept.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              probeResponse:
                description: |-
                  Requests that the resolver answers itself, and that neither wake the workload nor keep it awake.
                  The first rule that matches wins.
                items:
                  description: Every part that is given must match.
                  properties:
                    headers:
                      description: Names ignore case. Any one of a repeated header's values may match.
                      items:
                        properties:
                          name:
                            description: The name of the header or parameter.
                            maxLength: 256
                            type: string
                          type:
                            description: Defaults to Exact. Regular expressions are not anchored.
                            enum:
                            - Exact
                            - RegularExpression
                            - null
                            nullable: true
                            type: string
                          value:
                            description: What its value must be, or match.
                            maxLength: 4096
                            type: string
                        required:
                        - name
                        - value
                        type: object
                      maxItems: 16
                      type: array
                    method:
                      description: Omitted means any.
                      enum:
                      - GET
                      - HEAD
                      - POST
                      - PUT
                      - DELETE
                      - CONNECT
                      - OPTIONS
                      - TRACE
                      - PATCH
                      - null
                      nullable: true
                      type: string
                    path:
                      description: Omitted means any.
                      nullable: true
                      properties:
                        type:
                          description: Defaults to PathPrefix, which goes by whole segments. Regular expressions are not anchored.
                          enum:
                          - Exact
                          - PathPrefix
                          - RegularExpression
                          - null
                          nullable: true
                          type: string
                        value:
                          description: Defaults to `/`. Compared with the decoded path.
                          maxLength: 1024
                          nullable: true
                          type: string
                      type: object
                    queryParams:
                      description: Parameters that the query string must have.
                      items:
                        properties:
                          name:
                            description: The name of the header or parameter.
                            maxLength: 256
                            type: string
                          type:
                            description: Defaults to Exact. Regular expressions are not anchored.
                            enum:
                            - Exact
                            - RegularExpression
                            - null
                            nullable: true
                            type: string
                          value:
                            description: What its value must be, or match.
                            maxLength: 4096
                            type: string
                        required:
                        - name
                        - value
                        type: object
                      maxItems: 16
                      type: array
                    response:
                      description: What a request that matches is answered with.
                      properties:
                        body:
                          description: Sent as it is.
                          type: string
                        status:
                          description: The HTTP status code.
                          enum:
                          - 200
                          - 204
                          - 400
                          - 401
                          - 403
                          - 404
                          - 500
                          - 502
                          - 503
                          - 504
                          format: int32
                          type: integer
                      required:
                      - body
                      - status
                      type: object
                  required:
                  - response
                  type: object
                maxItems: 32
                nullable: true
                type: array
              scaleTargetRef:
                description: The workload behind that Service.
                properties:
                  apiVersion:
                    description: Such as `apps/v1`. The kind alone decides which API is used.
                    type: string
                  kind:
                    description: '`deployments` and `rollouts` are older spellings.'
                    enum:
                    - Deployment
                    - StatefulSet
                    - Rollout
                    - deployments
                    - rollouts
                    type: string
                  name:
                    description: Its name, in this namespace.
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
                description: The workload is idle while every trigger is below its threshold. With none, it sleeps by its schedule alone, or else not by itself.
                items:
                  properties:
                    metadata:
                      description: 'For `prometheus`: `query` and `threshold`; optionally `serverAddress`, `uptimeFilter` and `headers`.'
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      description: '`prometheus` asks a query. `traffic` watches the pods'' connections, or for a Service with no selector, counts requests in the resolver.'
                      enum:
                      - prometheus
                      - traffic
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
            description: Whether the workload sleeps, and why.
            nullable: true
            properties:
              conditions:
                default: []
                description: Ready, and Reconciling or Stalled while one of them holds. Warning reports what stops nothing.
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
              keptAwakeBy:
                description: Who or what keeps the workload awake.
                nullable: true
                type: string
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
                description: '`proxy` while the resolver stands in for the pods, and `serve` while they are up.'
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              savings:
                description: The sum of the sleeps that have ended. `scale-to-zero report` adds the present sleep.
                nullable: true
                properties:
                  asleepSeconds:
                    description: How long they lasted.
                    format: int64
                    type: integer
                  cpuMillicoreSeconds:
                    description: Each sleep's length, times the CPU that the pods would have requested.
                    format: int64
                    type: integer
                  memoryMebibyteSeconds:
                    description: Each sleep's length, times the memory that the pods would have requested.
                    format: int64
                    type: integer
                  wakeUps:
                    description: How many of them have ended.
                    format: int64
                    type: integer
                required:
                - asleepSeconds
                - cpuMillicoreSeconds
                - memoryMebibyteSeconds
                - wakeUps
                type: object
              sleep:
                description: The present sleep.
                nullable: true
                properties:
                  cpuMillicores:
                    description: The CPU that its pods requested together.
                    format: int64
                    type: integer
                  memoryMebibytes:
                    description: The memory that its pods requested together.
                    format: int64
                    type: integer
                  since:
                    description: When the workload went to zero replicas.
                    format: date-time
                    type: string
                required:
                - cpuMillicores
                - memoryMebibytes
                - since
                type: object
              sleepsAt:
                description: When the workload will begin to fall asleep, unless it is used before then.
                format: date-time
                nullable: true
                type: string
            type: object
        title: ElastiService
        type: object
    served: true
    storage: true
    subresources:
      status: {}
