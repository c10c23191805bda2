# Written by `make generate` from api/specs.py and statuses.py. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routergenerations.smartrouter.dev
spec:
  group: smartrouter.dev
  scope: Namespaced
  names:
    kind: RouterGeneration
    listKind: RouterGenerationList
    plural: routergenerations
    singular: routergeneration
    shortNames:
    - rg
    - rgen
    categories:
    - smartrouter
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: App
      type: string
      jsonPath: .spec.app
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Complete
      type: string
      jsonPath: .status.columns.complete
    - name: Est-Saving
      type: string
      jsonPath: .status.columns.saving
    - name: Serving
      type: string
      jsonPath: .status.columns.serving
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: Trains a router for one app, and retrains it when that is due.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            required:
            - app
            type: object
            properties:
              catalog:
                description: The tool declarations. The default is all those that sidecars recorded.
                type: object
                x-kubernetes-validations:
                - message: set exactly one of configMap, volume
                  rule: '[has(self.configMap), has(self.volume)].exists_one(x, x)'
                properties:
                  configMap:
                    description: A file in a ConfigMap.
                    required:
                    - name
                    - key
                    type: object
                    properties:
                      name:
                        description: The name of the object, which must be in this namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      key:
                        description: The key that holds the data.
                        maxLength: 253
                        pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                        type: string
                  volume:
                    description: A file on a volume.
                    required:
                    - claimName
                    type: object
                    properties:
                      claimName:
                        description: A PersistentVolumeClaim in this namespace. Jobs mount it read-only.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      path:
                        default: ''
                        description: A file or folder, relative to the volume's root.
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must not contain ..
                          rule: '!self.matches(''(^|/)[.][.](/|$)'')'
              history:
                default:
                - recorded:
                    days: 35
                description: The sessions to train on. Each entry names exactly one source.
                items:
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of recorded, configMap, volume, uri, bigQuery, sessionDatabase
                    rule: '[has(self.recorded), has(self.configMap), has(self.volume), has(self.uri),
                      has(self.bigQuery), has(self.sessionDatabase)].exists_one(x, x)'
                  properties:
                    configMap:
                      description: A file in a ConfigMap.
                      required:
                      - name
                      - key
                      type: object
                      properties:
                        name:
                          description: The name of the object, which must be in this namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        key:
                          description: The key that holds the data.
                          maxLength: 253
                          pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                          type: string
                    volume:
                      description: A file on a volume.
                      required:
                      - claimName
                      type: object
                      properties:
                        claimName:
                          description: A PersistentVolumeClaim in this namespace. Jobs mount it read-only.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        path:
                          default: ''
                          description: A file or folder, relative to the volume's root.
                          maxLength: 1024
                          type: string
                          x-kubernetes-validations:
                          - message: must not contain ..
                            rule: '!self.matches(''(^|/)[.][.](/|$)'')'
                    recorded:
                      description: What the app's sidecars recorded, and what `smart-router push` added.
                      type: object
                      properties:
                        days:
                          default: 35
                          description: How many days of history to read.
                          maximum: 3650
                          minimum: 1
                          type: integer
                    uri:
                      description: A `gs://` object or folder.
                      pattern: ^gs://.+
                      type: string
                    bigQuery:
                      description: The log of ADK's BigQuery analytics plugin.
                      required:
                      - project
                      - dataset
                      type: object
                      properties:
                        project:
                          description: The project that holds the table and pays for the query.
                          minLength: 1
                          type: string
                        dataset:
                          description: The table's dataset.
                          minLength: 1
                          type: string
                        table:
                          default: agent_events
                          description: The table that ADK's analytics plugin writes.
                          minLength: 1
                          type: string
                        days:
                          default: 35
                          description: How many days of history to read.
                          maximum: 3650
                          minimum: 1
                          type: integer
                        agents:
                          description: The agents to read. If it is empty, all are read.
                          items:
                            type: string
                          type: array
                        maxBytesBilled:
                          description: The most bytes that a query may scan. The default is 100 GiB.
                          minimum: 1
                          type: integer
                    sessionDatabase:
                      description: The database of ADK's `DatabaseSessionService`.
                      required:
                      - secretName
                      type: object
                      properties:
                        secretName:
                          description: A Secret in this namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        key:
                          default: url
                          description: The key in the Secret that holds the database's URL.
                          maxLength: 253
                          pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                          type: string
                    score:
                      description: The name of the score in these logs that says how well a session went,
                        from 0 to 1.
                      maxLength: 253
                      minLength: 1
                      type: string
                maxItems: 32
                type: array
              judges:
                default:
                - xgboost
                - prototype
                description: The models that score the tools. `[prototype]` needs no history, but is not
                  validated.
                items:
                  enum:
                  - xgboost
                  - prototype
                  - llm_live
                  type: string
                maxItems: 3
                minItems: 1
                type: array
              embedder:
                default: {}
                description: The embedding model.
                type: object
                x-kubernetes-validations:
                - message: dimensions is for gemini only
                  rule: '!has(self.dimensions) || self.provider == ''gemini'''
                properties:
                  provider:
                    default: local
                    description: '`local` runs an ONNX model; `gemini` calls Google''s API.'
                    enum:
                    - local
                    - gemini
                    type: string
                  model:
                    description: A Hugging Face name or a folder (local), or a Gemini embedding model.
                    type: string
                  dimensions:
                    description: The size of the vectors (gemini only).
                    maximum: 3072
                    minimum: 1
                    type: integer
              menus:
                default: {}
                description: The target for tuning, and any settings that you fix yourself.
                type: object
                properties:
                  targetComplete:
                    default: 0.98
                    description: The share of sessions that must get every tool they need.
                    exclusiveMinimum: true
                    maximum: 1
                    minimum: 0
                    type: number
                  targetForeseen:
                    default: 0.9
                    description: With `lean`, the least share of first calls that the model need not ask
                      for.
                    maximum: 1
                    minimum: 0
                    type: number
                  count:
                    description: Shared menus per agent. Tuned unless set.
                    maximum: 256
                    minimum: 1
                    type: integer
                  maxTools:
                    description: The most tools on a pruned menu. Unlimited unless set.
                    minimum: 1
                    type: integer
                  missCostTokens:
                    description: What an incomplete session costs, in input tokens. Tuned unless set.
                    exclusiveMinimum: true
                    minimum: 0
                    type: number
              app:
                description: The value of the label `smartrouter.dev/app` on the app's pods. It cannot
                  change.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
                x-kubernetes-validations:
                - message: 'app cannot change: apply a new generation'
                  rule: self == oldSelf
              retrain:
                default: {}
                description: When to retrain, and when a generation expires.
                type: object
                x-kubernetes-validations:
                - message: maxAgeDays must not exceed expireAfterDays, or it expires before a retrain
                    is due
                  rule: '!has(self.maxAgeDays) || self.maxAgeDays <= self.expireAfterDays'
                properties:
                  schedule:
                    default: 17 3 * * *
                    description: When to check whether retraining is due, as a cron schedule in UTC.
                    maxLength: 200
                    pattern: ^(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|[-0-9*/,?]+( +[-0-9A-Za-z*/,?]+){4})$
                    type: string
                  maxAgeDays:
                    default: 14
                    description: Retraining is due this many days after a generation goes Live.
                    maximum: 3650
                    minimum: 0
                    type: integer
                  expireAfterDays:
                    default: 28
                    description: A generation expires this many days after it went Live or last passed
                      the gate.
                    maximum: 3650
                    minimum: 1
                    type: integer
              job:
                default: {}
                description: Settings for the pods of the training and retrain Jobs.
                type: object
                properties:
                  serviceAccountName:
                    description: The pod's ServiceAccount, for Workload Identity. It needs no Kubernetes
                      rights.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  resources:
                    description: The default is to request 100m and 512Mi, with limits of 2 CPUs and 4Gi.
                    type: object
                    properties:
                      requests:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: The container's resource requests.
                        type: object
                      limits:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: The container's resource limits.
                        type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: The pod's node selector.
                    type: object
                  tolerations:
                    description: The pod's tolerations.
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - Exists
                          - Equal
                          type: string
                        value:
                          type: string
                        effect:
                          enum:
                          - ''
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        tolerationSeconds:
                          type: integer
                    type: array
                  env:
                    description: 'Variables, as in a pod: `GOOGLE_*`, `GEMINI_*`, `HF_*` and those for
                      an HTTP proxy.'
                    items:
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set value or valueFrom, not both
                        rule: '!(has(self.value) && has(self.valueFrom))'
                      properties:
                        name:
                          description: '`GOOGLE_*`, `GEMINI_*`, `HF_*` or a proxy variable.'
                          pattern: ^((GOOGLE|GEMINI|HF)_[A-Z0-9_]+|(HTTPS?|NO|ALL)_PROXY|(https?|no|all)_proxy)$
                          type: string
                        value:
                          description: The variable's value.
                          type: string
                        valueFrom:
                          description: The `secretKeyRef` or `configMapKeyRef` that holds the value.
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of secretKeyRef, configMapKeyRef
                            rule: '[has(self.secretKeyRef), has(self.configMapKeyRef)].exists_one(x, x)'
                          properties:
                            secretKeyRef:
                              description: A key of a Secret.
                              required:
                              - name
                              - key
                              type: object
                              properties:
                                name:
                                  description: The name of the object, which must be in this namespace.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                key:
                                  description: The key that holds the data.
                                  maxLength: 253
                                  pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                                  type: string
                                optional:
                                  description: Whether the Job may start if the key is missing.
                                  type: boolean
                            configMapKeyRef:
                              description: A key of a ConfigMap.
                              required:
                              - name
                              - key
                              type: object
                              properties:
                                name:
                                  description: The name of the object, which must be in this namespace.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                key:
                                  description: The key that holds the data.
                                  maxLength: 253
                                  pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                                  type: string
                                optional:
                                  description: Whether the Job may start if the key is missing.
                                  type: boolean
                    maxItems: 64
                    type: array
                  deadlineSeconds:
                    default: 3600
                    description: How long a Job may take, including time spent waiting to start.
                    maximum: 604800
                    minimum: 1
                    type: integer
              suspend:
                default: false
                description: Stops all training. The Live generation keeps serving.
                type: boolean
              withdrawn:
                default: false
                description: Takes this generation and its successors out of service, until you clear
                  it.
                type: boolean
          status:
            type: object
            properties:
              observedGeneration:
                description: The last `metadata.generation` that the operator finished reconciling.
                type: integer
              conditions:
                description: '`Ready` is always present. docs/reference/lifecycle.md lists the others.'
                items:
                  required:
                  - type
                  - status
                  - reason
                  - message
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      format: date-time
                      type: string
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              pods:
                description: Counts of the app's pods. A RouterGeneration has them only while it is Live.
                required:
                - total
                - serving
                - unknown
                - withoutSidecar
                type: object
                properties:
                  total:
                    description: The app's pods, not counting those that have ended or are being deleted.
                    type: integer
                  serving:
                    description: Pods whose sidecar is using the Live generation.
                    type: integer
                  unknown:
                    description: Pods whose sidecar has not started, or cannot be reached.
                    type: integer
                  withoutSidecar:
                    description: Pods that have no sidecar.
                    type: integer
                  proxied:
                    description: Pods whose model calls go through the proxy.
                    type: integer
              columns:
                additionalProperties:
                  type: string
                description: Figures as `kubectl get` prints them.
                type: object
              phase:
                description: The state of this generation alone. Its conditions also cover its successors.
                enum:
                - Pending
                - Training
                - Live
                - Superseded
                - Rejected
                - Failed
                - Withdrawn
                type: string
              line:
                description: 'The generation that you applied: this one, or the one that it descends from.'
                type: string
              trigger:
                description: 'What started it: applied, edit, annotation, withdrawal, repair or schedule.'
                type: string
              job:
                description: Its training Job, while that runs or if it failed.
                type: string
              artifact:
                description: The artifact's SHA-256.
                type: string
              complete:
                description: The share of held-out sessions that had every tool they needed.
                type: number
              estimatedSaving:
                description: The simulated saving on the same sessions.
                type: number
              sessions:
                description: How many sessions its history held.
                type: integer
              promotedAt:
                description: When it first went Live.
                format: date-time
                type: string
              expiresAt:
                description: When sidecars stop using it.
                format: date-time
                type: string
              liveGeneration:
                description: The app's Live generation. Successors do not have this field.
                type: string
              lastHandledRetrain:
                description: The last value of the annotation `smartrouter.dev/retrain` that was acted
                  on.
                type: string
              retrain:
                description: The state of scheduled retraining. Successors do not have this field.
                type: object
                properties:
                  dueAt:
                    description: When the Live generation will be old enough to retrain.
                    format: date-time
                    type: string
                  lastRun:
                    description: When the last scheduled check ended.
                    format: date-time
                    type: string
                  message:
                    description: What that check found.
                    type: string
                  drift:
                    description: How recent sessions differ from those that the live artifact was trained
                      on.
                    required:
                    - unseenCalls
                    - changedTools
                    - complete
                    type: object
                    properties:
                      unseenCalls:
                        description: A percentage with the counts behind it.
                        required:
                        - count
                        - of
                        type: object
                        properties:
                          count:
                            type: integer
                          of:
                            type: integer
                      changedTools:
                        description: A percentage with the counts behind it.
                        required:
                        - count
                        - of
                        type: object
                        properties:
                          count:
                            type: integer
                          of:
                            type: integer
                      complete:
                        description: A percentage with the counts behind it.
                        required:
                        - count
                        - of
                        type: object
                        properties:
                          count:
                            type: integer
                          of:
                            type: integer
                      confidence:
                        type: number
                      trainedConfidence:
                        type: number
            default:
              observedGeneration: -1
        required:
        - spec
