---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: deploymentsplits.quintet.dev
spec:
  group: quintet.dev
  names:
    kind: DeploymentSplit
    plural: deploymentsplits
    shortNames:
    - split
    singular: deploymentsplit
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.availableReplicas
      name: Available
      type: integer
    - jsonPath: .status.summary
      name: Split
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Divides the replicas of one Deployment over member clusters.
        properties:
          spec:
            description: What to run, how much of it, and where.
            properties:
              replicas:
                default: 1
                description: The total over all members.
                format: int32
                minimum: 0.0
                type: integer
              targets:
                description: 'Where replicas may go. A SyncTarget takes the first entry that matches it. Omitted: all, equally.'
                items:
                  properties:
                    max:
                      description: The most replicas for each matching member.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    min:
                      description: The fewest replicas for each matching member.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    name:
                      description: One SyncTarget. Give either this or `selector`.
                      nullable: true
                      type: string
                    selector:
                      description: The SyncTargets with these labels.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                          items:
                            description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                    weight:
                      description: Each matching member's share, relative to the others'. Defaults to 1.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                  type: object
                nullable: true
                type: array
              templateRef:
                description: 'A Deployment in this namespace, held at `replicas: 0`. Each member gets a copy of it.'
                properties:
                  name:
                    type: string
                required:
                - name
                type: object
            required:
            - templateRef
            type: object
          status:
            description: The counters are sums over the members that can be reached.
            nullable: true
            properties:
              availableReplicas:
                format: int32
                nullable: true
                type: integer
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
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              placements:
                default: []
                items:
                  properties:
                    readyReplicas:
                      format: int32
                      type: integer
                    reason:
                      description: Why this member falls short, if it does.
                      nullable: true
                      type: string
                    replicas:
                      format: int32
                      type: integer
                    target:
                      type: string
                  required:
                  - readyReplicas
                  - replicas
                  - target
                  type: object
                type: array
              readyReplicas:
                format: int32
                nullable: true
                type: integer
              replicas:
                format: int32
                nullable: true
                type: integer
              selector:
                description: The template's pod selector, for autoscalers.
                nullable: true
                type: string
              summary:
                description: The placements on one line.
                nullable: true
                type: string
              updatedReplicas:
                format: int32
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: DeploymentSplit
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: synctargets.workload.kcp.dev
spec:
  group: workload.kcp.dev
  names:
    kind: SyncTarget
    plural: synctargets
    singular: synctarget
  scope: Cluster
  versions:
  - additionalPrinterColumns:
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
        description: A member cluster. Its kubeconfig is the Secret <name>-kubeconfig in the controller's namespace.
        properties:
          spec:
            description: Whether this member takes work.
            properties:
              cells:
                additionalProperties:
                  type: string
                description: Used by kcp only.
                nullable: true
                type: object
              evictAfter:
                description: From this time on, its replicas are moved to other members.
                format: date-time
                nullable: true
                type: string
              supportedAPIExports:
                description: Used by kcp only.
                items:
                  properties:
                    workspace:
                      additionalProperties:
                        type: string
                      nullable: true
                      type: object
                  type: object
                nullable: true
                type: array
              unschedulable:
                default: false
                description: 'Cordons the member: it keeps the replicas that it has, and gets no more.'
                type: boolean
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
              lastSyncerHeartbeatTime:
                description: When the member last answered.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: SyncTarget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
