---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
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
    - jsonPath: .status.desiredReplicas
      name: Desired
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
              adopt:
                description: Takes over objects of the same name that are already in a member.
                nullable: true
                type: boolean
              allowHubReplicas:
                description: Places the replicas even while the template runs pods on the hub, as it does during a conversion.
                nullable: true
                type: boolean
              autoscaling:
                description: Scales the total by the CPU or memory that the pods use. `replicas` is then only where it starts.
                nullable: true
                properties:
                  behavior:
                    description: How fast the total may change.
                    nullable: true
                    properties:
                      scaleDown:
                        description: 'Omitted: to the highest recommendation of the last 300 seconds.'
                        nullable: true
                        properties:
                          policies:
                            description: The limits on the change within a period.
                            items:
                              properties:
                                periodSeconds:
                                  description: The length of the period.
                                  format: int32
                                  maximum: 1800.0
                                  minimum: 1.0
                                  type: integer
                                type:
                                  description: The unit of `value`.
                                  enum:
                                  - Pods
                                  - Percent
                                  type: string
                                value:
                                  description: The largest change.
                                  format: int32
                                  minimum: 1.0
                                  type: integer
                              required:
                              - periodSeconds
                              - type
                              - value
                              type: object
                            nullable: true
                            type: array
                          selectPolicy:
                            description: Whether the policy that allows the largest or the smallest change applies, or no change is made. Defaults to Max.
                            enum:
                            - Max
                            - Min
                            - Disabled
                            - null
                            nullable: true
                            type: string
                          stabilizationWindowSeconds:
                            description: For how long every recommendation must have called for the change.
                            format: int32
                            maximum: 3600.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          tolerance:
                            description: How far the usage may be from the target, as a fraction of it, with no change. Defaults to 0.1.
                            nullable: true
                            x-kubernetes-int-or-string: true
                        type: object
                      scaleUp:
                        description: 'Omitted: at once, by up to 100% or 4 replicas in 15 seconds, whichever is more.'
                        nullable: true
                        properties:
                          policies:
                            description: The limits on the change within a period.
                            items:
                              properties:
                                periodSeconds:
                                  description: The length of the period.
                                  format: int32
                                  maximum: 1800.0
                                  minimum: 1.0
                                  type: integer
                                type:
                                  description: The unit of `value`.
                                  enum:
                                  - Pods
                                  - Percent
                                  type: string
                                value:
                                  description: The largest change.
                                  format: int32
                                  minimum: 1.0
                                  type: integer
                              required:
                              - periodSeconds
                              - type
                              - value
                              type: object
                            nullable: true
                            type: array
                          selectPolicy:
                            description: Whether the policy that allows the largest or the smallest change applies, or no change is made. Defaults to Max.
                            enum:
                            - Max
                            - Min
                            - Disabled
                            - null
                            nullable: true
                            type: string
                          stabilizationWindowSeconds:
                            description: For how long every recommendation must have called for the change.
                            format: int32
                            maximum: 3600.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          tolerance:
                            description: How far the usage may be from the target, as a fraction of it, with no change. Defaults to 0.1.
                            nullable: true
                            x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  maxReplicas:
                    description: The highest total.
                    format: int32
                    minimum: 1.0
                    type: integer
                  metrics:
                    description: 'The metric that calls for the most replicas decides. Omitted: 80% of the requested CPU.'
                    items:
                      properties:
                        containerResource:
                          description: What one container of each pod uses.
                          nullable: true
                          properties:
                            container:
                              description: 'For containerResource: the name of the container.'
                              nullable: true
                              type: string
                            name:
                              description: The resource.
                              enum:
                              - cpu
                              - memory
                              type: string
                            target:
                              description: What each pod should use on average.
                              properties:
                                averageUtilization:
                                  description: A percentage of what the pods request.
                                  format: int32
                                  nullable: true
                                  type: integer
                                averageValue:
                                  description: An amount, such as 500m or 1Gi.
                                  nullable: true
                                  x-kubernetes-int-or-string: true
                                type:
                                  description: Says which of the other fields is given.
                                  enum:
                                  - Utilization
                                  - AverageValue
                                  type: string
                              required:
                              - type
                              type: object
                          required:
                          - name
                          - target
                          type: object
                        resource:
                          description: What whole pods use.
                          nullable: true
                          properties:
                            container:
                              description: 'For containerResource: the name of the container.'
                              nullable: true
                              type: string
                            name:
                              description: The resource.
                              enum:
                              - cpu
                              - memory
                              type: string
                            target:
                              description: What each pod should use on average.
                              properties:
                                averageUtilization:
                                  description: A percentage of what the pods request.
                                  format: int32
                                  nullable: true
                                  type: integer
                                averageValue:
                                  description: An amount, such as 500m or 1Gi.
                                  nullable: true
                                  x-kubernetes-int-or-string: true
                                type:
                                  description: Says which of the other fields is given.
                                  enum:
                                  - Utilization
                                  - AverageValue
                                  type: string
                              required:
                              - type
                              type: object
                          required:
                          - name
                          - target
                          type: object
                        type:
                          description: Says which of the other fields is given.
                          enum:
                          - Resource
                          - ContainerResource
                          type: string
                      required:
                      - type
                      type: object
                    nullable: true
                    type: array
                  minReplicas:
                    description: The lowest total. Defaults to 1.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                required:
                - maxReplicas
                type: object
              copyRoles:
                description: Also copies the RoleBindings of the template's ServiceAccount, and their Roles. The controller must allow it.
                nullable: true
                type: boolean
              copySecrets:
                description: Also copies the Secrets that the template refers to. The controller must allow it.
                nullable: true
                type: boolean
              createNamespace:
                description: Creates the namespace in members that lack it, with this one's Pod Security labels.
                nullable: true
                type: boolean
              deletionPolicy:
                description: What becomes of the copies when this is deleted. Defaults to Delete.
                enum:
                - Delete
                - Orphan
                - null
                nullable: true
                type: string
              failback:
                description: Whether replicas move back to a member that has failed or been full, once it has recovered. Defaults to true.
                nullable: true
                type: boolean
              group:
                description: |-
                  The splits of a namespace that have the same group run in the same members, each with at least one replica
                  there, and move together.
                nullable: true
                type: string
              include:
                description: More objects to copy, which neither select the template nor are named in it.
                items:
                  description: An object in the split's namespace.
                  properties:
                    kind:
                      description: Its kind, such as Service or ConfigMap.
                      type: string
                    name:
                      description: Its name.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                nullable: true
                type: array
              memberAutoscaling:
                description: |-
                  Leaves each copy's `replicas` to the member's own autoscaler. A share then only says where a copy runs,
                  and with how many replicas it starts.
                nullable: true
                type: boolean
              mode:
                description: Whether `replicas` is divided over the members, or runs in each of them. Defaults to Divided.
                enum:
                - Divided
                - Duplicated
                - null
                nullable: true
                type: string
              overrides:
                description: Patches for the copy and its dependencies in some members, which are applied in order.
                items:
                  description: Makes the copy, or a dependency, differ in some members.
                  properties:
                    kind:
                      description: The kind of the object, such as ConfigMap or Ingress. Defaults to Deployment, which is the copy.
                      nullable: true
                      type: string
                    name:
                      description: 'The name of the dependency. Omitted: each dependency of that kind.'
                      nullable: true
                      type: string
                    omit:
                      description: Keeps the dependency out of those members.
                      nullable: true
                      type: boolean
                    patch:
                      description: A JSON patch (RFC 6902). Give either this or `omit`.
                      items:
                        description: One operation of a JSON patch.
                        properties:
                          from:
                            description: 'For move and copy: the pointer to the source.'
                            nullable: true
                            type: string
                          op:
                            description: One of add, remove, replace, move, copy and test.
                            type: string
                          path:
                            description: A JSON pointer, such as /spec/template/spec/containers/0/image.
                            type: string
                          value:
                            description: 'For add, replace and test: the value.'
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - op
                        - path
                        type: object
                      nullable: true
                      type: array
                    targets:
                      description: 'The members. Omitted: all.'
                      items:
                        description: Picks members.
                        properties:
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
                        type: object
                      nullable: true
                      type: array
                  type: object
                nullable: true
                type: array
              replicas:
                description: 'The total over all members. Omitted: the controller sets it to what already runs, or else to 1.'
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              rollout:
                description: 'Takes each change through the members in waves. Omitted: a change reaches all members at once.'
                nullable: true
                properties:
                  soak:
                    description: How long a wave must stay available before the next wave starts, such as 10m. Defaults to 1m.
                    nullable: true
                    type: string
                  waves:
                    description: |-
                      A member is in the first wave that picks it, or else in one more wave after these. Omitted: one member at a
                      time, by name.
                    items:
                      properties:
                        targets:
                          description: The members of the wave.
                          items:
                            description: Picks members.
                            properties:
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
                            type: object
                          type: array
                      required:
                      - targets
                      type: object
                    nullable: true
                    type: array
                type: object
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
                    description: The name of the Deployment.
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
              autoscaling:
                description: 'With `spec.autoscaling`: what the autoscaler has decided.'
                nullable: true
                properties:
                  lastScaleTime:
                    description: When it last changed the total.
                    format: date-time
                    nullable: true
                    type: string
                  missingMetrics:
                    description: Which metrics are missing. While any are, the total is not lowered.
                    nullable: true
                    type: string
                  replicas:
                    description: The total.
                    format: int32
                    type: integer
                  specReplicas:
                    description: The `spec.replicas` from which it started. If that changes, it starts again from there.
                    format: int32
                    nullable: true
                    type: integer
                  usage:
                    description: Each metric's usage and target, such as `cpu 64%/80%`.
                    nullable: true
                    type: string
                required:
                - replicas
                type: object
              availableReplicas:
                description: Those that have been ready for the template's `minReadySeconds`.
                format: int32
                nullable: true
                type: integer
              basis:
                description: A hash of the members and their weights and bounds. Replicas are rebalanced when it changes.
                nullable: true
                type: string
              conditions:
                default: []
                description: Ready, and Reconciling or Stalled while one of them holds.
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
              dependencyVersions:
                additionalProperties:
                  type: string
                description: 'With `spec.rollout`: the resource version of each dependency that this status describes.'
                nullable: true
                type: object
              desiredReplicas:
                description: The sum of the members' shares.
                format: int32
                nullable: true
                type: integer
              group:
                description: What the other splits of the group go by.
                nullable: true
                properties:
                  allowed:
                    default: []
                    description: The members that this split's targets allow.
                    items:
                      type: string
                    type: array
                  name:
                    default: ''
                    description: The name of the group.
                    type: string
                  needed:
                    default: []
                    description: The members in which this split runs, and which it is not ready to leave.
                    items:
                      type: string
                    type: array
                  unfit:
                    default: []
                    description: The members that have not been able to run this split, though another member could.
                    items:
                      type: string
                    type: array
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              placements:
                default: []
                description: Where the replicas are, and what holds a member back.
                items:
                  properties:
                    clusterId:
                      description: 'Identifies the cluster that has the copy: the UID of the account `default` in this namespace there.'
                      nullable: true
                      type: string
                    heldBack:
                      description: Why its share may be less than its due.
                      enum:
                      - Cordoned
                      - Unreachable
                      - Failed
                      - Full
                      - Refusing
                      - null
                      nullable: true
                      type: string
                    heldBackSince:
                      description: When it was first held back.
                      format: date-time
                      nullable: true
                      type: string
                    keepsServices:
                      description: Whether the member keeps the split's Services and routes, though it has no share for now.
                      type: boolean
                    membersOwn:
                      description: The dependencies for which the member has an object of its own, such as `Service/web`.
                      items:
                        type: string
                      type: array
                    message:
                      description: The same in words.
                      nullable: true
                      type: string
                    raisedTo:
                      description: 'With `memberAutoscaling`: what its copy is raised to, to take over from a member that is leaving.'
                      format: int32
                      nullable: true
                      type: integer
                    readyReplicas:
                      description: How many of its copy's pods are ready.
                      format: int32
                      type: integer
                    reason:
                      description: Why this member falls short, if it does.
                      nullable: true
                      type: string
                    replicas:
                      description: What its copy asks for now.
                      format: int32
                      type: integer
                    revisedAt:
                      description: When its copy got that revision. Given until the revision is rolled out there.
                      format: date-time
                      nullable: true
                      type: string
                    revision:
                      description: The revision that its copy has.
                      nullable: true
                      type: string
                    server:
                      description: A hash of the address and the CA through which that cluster was reached.
                      nullable: true
                      type: string
                    share:
                      description: What it will ask for once a move is over.
                      format: int32
                      nullable: true
                      type: integer
                    shortfall:
                      description: Given while its copy has fewer available pods than it asks for, other than in a rolling update.
                      nullable: true
                      properties:
                        mostAvailable:
                          description: The most pods that have been available meanwhile.
                          format: int32
                          type: integer
                        since:
                          description: When either of those last changed. The template's `progressDeadlineSeconds` runs from here.
                          format: date-time
                          type: string
                        wanted:
                          description: What the copy asks for.
                          format: int32
                          type: integer
                      required:
                      - mostAvailable
                      - since
                      - wanted
                      type: object
                    target:
                      description: The name of the member's SyncTarget.
                      type: string
                  required:
                  - readyReplicas
                  - replicas
                  - target
                  type: object
                type: array
              readyReplicas:
                description: Those that are ready.
                format: int32
                nullable: true
                type: integer
              replicas:
                description: The pods that the copies have.
                format: int32
                nullable: true
                type: integer
              revision:
                description: A hash of the present template and overrides, and with `spec.rollout` of the dependencies too.
                nullable: true
                type: string
              rollout:
                description: 'With `spec.rollout`: how far the present revision has come.'
                nullable: true
                properties:
                  failure:
                    description: What has stopped the rollout.
                    nullable: true
                    properties:
                      message:
                        description: How it has failed.
                        type: string
                      target:
                        description: The member in which the revision has failed.
                        type: string
                    required:
                    - message
                    - target
                    type: object
                  lastGoodRevision:
                    description: The last revision that was available in every member. The later waves keep it.
                    nullable: true
                    type: string
                  revision:
                    description: The revision that is being rolled out.
                    type: string
                  soakingSince:
                    description: Since when the waves so far have been available.
                    format: date-time
                    nullable: true
                    type: string
                  wave:
                    description: The last wave that has been started, counted from 1. Absent if the revision goes to every member.
                    format: int32
                    nullable: true
                    type: integer
                required:
                - revision
                type: object
              selector:
                description: The template's pod selector, for autoscalers.
                nullable: true
                type: string
              summary:
                description: The placements on one line.
                nullable: true
                type: string
              templateGeneration:
                description: The generation of the template that this status describes.
                format: int64
                nullable: true
                type: integer
              updatedReplicas:
                description: Those of the present template.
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
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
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
    - jsonPath: .status.conditions[?(@.type=="Drained")].status
      name: Drained
      type: string
    - jsonPath: .status.credentialExpiry
      name: Credential Expiry
      priority: 1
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
              kubeconfig:
                description: Ignored. Old examples have it; the kubeconfig belongs in a Secret.
                nullable: true
                type: string
              supportedAPIExports:
                description: Used by kcp only.
                items:
                  properties:
                    workspace:
                      additionalProperties:
                        type: string
                      description: Used by kcp only.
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
            description: Whether the member answers, and how much it can run.
            nullable: true
            properties:
              allocatable:
                additionalProperties:
                  description: "Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.\n\nThe serialization format is:\n\n``` <quantity>        ::= <signedNumber><suffix>\n\n\t(Note that <suffix> may be empty, from the \"\" case in <decimalSI>.)\n\n<digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= \"+\" | \"-\" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei\n\n\t(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)\n\n<decimalSI>       ::= m | \"\" | k | M | G | T | P | E\n\n\t(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)\n\n<decimalExponent> ::= \"e\" <signedNumber> | \"E\" <signedNumber> ```\n\nNo matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.\n\nWhen a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.\n\nBefore serializing, Quantity will be put in \"canonical form\". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:\n\n- No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.\n\nThe sign will be omitted unless the number is negative.\n\nExamples:\n\n- 1.5 will be serialized as \"1500m\" - 1.5Gi will be serialized as \"1536Mi\"\n\nNote that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.\n\nNon-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)\n\nThis format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation."
                  x-kubernetes-int-or-string: true
                description: The part of that which is for pods, on nodes that are not cordoned.
                nullable: true
                type: object
              capacity:
                additionalProperties:
                  description: "Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.\n\nThe serialization format is:\n\n``` <quantity>        ::= <signedNumber><suffix>\n\n\t(Note that <suffix> may be empty, from the \"\" case in <decimalSI>.)\n\n<digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= \"+\" | \"-\" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei\n\n\t(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)\n\n<decimalSI>       ::= m | \"\" | k | M | G | T | P | E\n\n\t(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)\n\n<decimalExponent> ::= \"e\" <signedNumber> | \"E\" <signedNumber> ```\n\nNo matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.\n\nWhen a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.\n\nBefore serializing, Quantity will be put in \"canonical form\". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:\n\n- No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.\n\nThe sign will be omitted unless the number is negative.\n\nExamples:\n\n- 1.5 will be serialized as \"1500m\" - 1.5Gi will be serialized as \"1536Mi\"\n\nNote that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.\n\nNon-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)\n\nThis format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation."
                  x-kubernetes-int-or-string: true
                description: The CPU, memory and pods of its nodes, if the controller may list them.
                nullable: true
                type: object
              conditions:
                default: []
                description: Ready, and Reconciling or Stalled while one of them holds. Also Permitted, CredentialValid and Drained.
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
              credentialExpiry:
                description: When the token or the client certificate in its kubeconfig ends.
                format: date-time
                nullable: true
                type: string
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
