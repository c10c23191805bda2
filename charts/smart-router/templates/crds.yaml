{{- if .Values.crds.install }}
# Written by `make generate` from api/specs.py and statuses.py. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routergenerations.smartrouter.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: holdouts.smartrouter.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: smartrouter.dev
  scope: Namespaced
  names:
    kind: Holdout
    listKind: HoldoutList
    plural: holdouts
    singular: holdout
    shortNames:
    - ho
    categories:
    - smartrouter
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Mode
      type: string
      jsonPath: .status.mode
    - name: Routed
      type: string
      jsonPath: .status.columns.routed
    - name: Live
      type: string
      jsonPath: .status.liveGeneration
    - name: Cost-Change
      type: string
      jsonPath: .status.columns.costChange
    - name: Verdict
      type: string
      jsonPath: .status.verdict
    - name: Saved
      type: string
      jsonPath: .status.columns.saved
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
        description: Splits one app's traffic and watches the result. It must have the app's name.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              mode:
                default: disabled
                description: '`shadow` decides and records but changes nothing. `active` prunes routed
                  sessions.'
                enum:
                - disabled
                - shadow
                - active
                type: string
              routeFraction:
                default: 0
                description: The share of sessions to enrol. The others keep the full list.
                maximum: 1
                minimum: 0
                type: number
              holdoutFraction:
                default: 0.1
                description: The share of enrolled sessions that keeps the full list, as controls.
                maximum: 1
                minimum: 0
                type: number
              pinnedGeneration:
                default: ''
                description: A RouterGeneration to keep serving. No other is promoted, and it is never
                  cleaned up.
                maxLength: 253
                type: string
              topUp:
                default: append
                description: '`append` adds the tools that each turn needs. `lean` does too, but starts
                  with fewer.'
                enum:
                - none
                - append
                - lean
                type: string
              recovery:
                default: {}
                description: Lets the model look for a tool that its menu lacks.
                type: object
                properties:
                  enabled:
                    default: true
                    description: 'Adds the tool `find_tools` to every pruned menu. With `topUp: lean`
                      it is always on.'
                    type: boolean
              keepCache:
                default: true
                description: Gives routed sessions a steady order of tools, and the cache marks that Claude
                  needs.
                type: boolean
              neverPrune:
                description: Tools that are on every menu.
                items:
                  type: string
                type: array
              rehearsal:
                default: {}
                description: Sends a sample of unrouted steps to your model again, as if routed. No user
                  sees them.
                type: object
                properties:
                  usdPerDay:
                    default: 0
                    description: The most that all of the app's pods together spend on it in a UTC day.
                      0 turns it off.
                    minimum: 0
                    type: number
              maxDeclarations:
                default: 512
                description: The most tools that the model accepts. At 512, the model's own limit is used
                  if known.
                minimum: 1
                type: integer
              history:
                default: {}
                description: What sidecars record.
                type: object
                properties:
                  text:
                    default: none
                    description: '`opening` records each session''s first message, which training needs.
                      `turns` records all.'
                    enum:
                    - none
                    - opening
                    - turns
                    type: string
                  redact:
                    description: Python regular expressions to remove. Keys, e-mail addresses and long
                      numbers always go.
                    items:
                      maxLength: 1000
                      type: string
                    maxItems: 100
                    type: array
                  retentionDays:
                    default: 35
                    description: How many days the store keeps history.
                    maximum: 3650
                    minimum: 1
                    type: integer
              pricing:
                additionalProperties:
                  description: One model's prices. In an override, the fields left out keep their built-in
                    values.
                  type: object
                  properties:
                    input:
                      description: US dollars per million uncached input tokens.
                      minimum: 0
                      type: number
                    output:
                      description: US dollars per million output or reasoning tokens.
                      minimum: 0
                      type: number
                    cachedRatio:
                      description: What a cached input token costs, as a share of `input`.
                      maximum: 1
                      minimum: 0
                      type: number
                    cacheFloor:
                      description: The fewest tokens that the model caches.
                      minimum: 0
                      type: integer
                    cacheWriteRatio:
                      description: What a token written to the cache costs, as a multiple of `input`.
                      minimum: 0
                      type: number
                    longCacheWriteRatio:
                      description: The write ratio for a token that is cached for an hour or more.
                      minimum: 0
                      type: number
                    cacheStorage:
                      description: US dollars to keep a million tokens in an explicit cache for an hour.
                      minimum: 0
                      type: number
                description: Your own prices and cache floors. Each key is the start of a model's name.
                type: object
              watchdog:
                default: {}
                description: The scheduled check that withdraws a harmful generation.
                type: object
                properties:
                  maxCostIncrease:
                    default: 0
                    description: The tolerated relative rise in cost per session.
                    exclusiveMinimum: true
                    minimum: -1
                    type: number
                  maxMissRate:
                    default: 0.05
                    description: The tolerated share of sessions that need a tool outside their menu.
                    maximum: 1
                    minimum: 0
                    type: number
                  maxFailureIncrease:
                    default: 0.01
                    description: The tolerated rise in the share of sessions that end in an error.
                    maximum: 1
                    minimum: 0
                    type: number
                  maxOutcomeDrop:
                    default: 0.02
                    description: The tolerated fall in the mean outcome, which is a score from 0 to 1.
                    maximum: 1
                    minimum: 0
                    type: number
                  maxWorkDrop:
                    default: 0.1
                    description: The tolerated relative fall in tool calls or turns per session.
                    maximum: 1
                    minimum: 0
                    type: number
                  settleSeconds:
                    default: 1800
                    description: A session counts once it has been idle this long.
                    minimum: 0
                    type: integer
                  schedule:
                    default: '*/30 * * * *'
                    description: When the watchdog runs, as a cron schedule in UTC.
                    maxLength: 200
                    pattern: ^(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|[-0-9*/,?]+( +[-0-9A-Za-z*/,?]+){4})$
                    type: string
                  dryRun:
                    default: false
                    description: Makes the watchdog give verdicts without withdrawing anything.
                    type: boolean
                  job:
                    default: {}
                    description: Settings for the watchdog's pods, with the fields of a RouterGeneration's
                      `job`.
                    type: object
                    properties:
                      serviceAccountName:
                        description: The pod's ServiceAccount, for Workload Identity. It needs no Kubernetes
                          rights.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      resources:
                        description: The default is to request 100m and 512Mi, with limits of 2 CPUs and
                          4Gi.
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
                        description: 'Variables, as in a pod: `GOOGLE_*`, `GEMINI_*`, `HF_*` and those
                          for an HTTP proxy.'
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
                                rule: '[has(self.secretKeyRef), has(self.configMapKeyRef)].exists_one(x,
                                  x)'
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
                  history:
                    description: The sessions to judge, as in a RouterGeneration's `history`. The default
                      is `recorded`.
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
                          description: What the app's sidecars recorded, and what `smart-router push`
                            added.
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
                          description: The name of the score in these logs that says how well a session
                            went, from 0 to 1.
                          maxLength: 253
                          minLength: 1
                          type: string
                    maxItems: 32
                    type: array
            default: {}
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
              savedUsd:
                description: The dollars saved under this generation and split, after our costs. Negative
                  is a loss.
                type: number
              savedUsdInterval:
                description: The confidence interval of `savedUsd`. An estimate has none.
                items:
                  type: number
                maxItems: 2
                minItems: 2
                type: array
              savedUsdPerMonth:
                description: The saving as a monthly rate.
                type: number
              savedUsdEstimated:
                description: True in shadow, where the saving is simulated.
                type: boolean
              mode:
                description: The mode in force, after the annotation `smartrouter.dev/disabled`.
                enum:
                - disabled
                - shadow
                - active
                type: string
              routedShare:
                description: The share of all sessions that is routed.
                type: number
              liveGeneration:
                description: The app's Live generation.
                type: string
              artifact:
                description: The SHA-256 of the Live generation's artifact.
                type: string
              gates:
                description: How the Live generation did on held-out sessions.
                type: string
              retrain:
                description: The state of scheduled retraining, as on a RouterGeneration.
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
              verdict:
                description: The watchdog's last verdict on the current generation and split.
                enum:
                - pass
                - fail
                - inconclusive
                - error
                type: string
              rehearsal:
                description: What each model did with fewer tools, and the advice that follows from it.
                required:
                - steps
                type: object
                properties:
                  steps:
                    description: The steps that were rehearsed.
                    type: integer
                  unanswered:
                    description: Further steps, for which the model gave no whole answer.
                    type: integer
                  usd:
                    description: What they all cost. It has been taken off `savedUsd`.
                    type: number
                  models:
                    description: Each model's figures with their intervals, and any harm. Those with harm
                      come first.
                    items:
                      description: One model's figures, weighted back to all steps. A figure with no steps
                        is left out.
                      required:
                      - model
                      - steps
                      type: object
                      properties:
                        model:
                          type: string
                        steps:
                          type: integer
                        sameTools:
                          description: A figure with its 95% interval, and the rehearsed steps behind
                            it.
                          required:
                          - value
                          - low
                          - high
                          - steps
                          type: object
                          properties:
                            value:
                              type: number
                            low:
                              type: number
                            high:
                              type: number
                            steps:
                              type: integer
                        sameToolsUnchanged:
                          description: A figure with its 95% interval, and the rehearsed steps behind
                            it.
                          required:
                          - value
                          - low
                          - high
                          - steps
                          type: object
                          properties:
                            value:
                              type: number
                            low:
                              type: number
                            high:
                              type: number
                            steps:
                              type: integer
                        fall:
                          description: A figure with its 95% interval, and the rehearsed steps behind
                            it.
                          required:
                          - value
                          - low
                          - high
                          - steps
                          type: object
                          properties:
                            value:
                              type: number
                            low:
                              type: number
                            high:
                              type: number
                            steps:
                              type: integer
                        asked:
                          description: A figure with its 95% interval, and the rehearsed steps behind
                            it.
                          required:
                          - value
                          - low
                          - high
                          - steps
                          type: object
                          properties:
                            value:
                              type: number
                            low:
                              type: number
                            high:
                              type: number
                            steps:
                              type: integer
                        askedAndCalled:
                          description: A figure with its 95% interval, and the rehearsed steps behind
                            it.
                          required:
                          - value
                          - low
                          - high
                          - steps
                          type: object
                          properties:
                            value:
                              type: number
                            low:
                              type: number
                            high:
                              type: number
                            steps:
                              type: integer
                        calledHanded:
                          description: A figure with its 95% interval, and the rehearsed steps behind
                            it.
                          required:
                          - value
                          - low
                          - high
                          - steps
                          type: object
                          properties:
                            value:
                              type: number
                            low:
                              type: number
                            high:
                              type: number
                            steps:
                              type: integer
                        handedFall:
                          description: A figure with its 95% interval, and the rehearsed steps behind
                            it.
                          required:
                          - value
                          - low
                          - high
                          - steps
                          type: object
                          properties:
                            value:
                              type: number
                            low:
                              type: number
                            high:
                              type: number
                            steps:
                              type: integer
                        sameArguments:
                          description: A figure with its 95% interval, and the rehearsed steps behind
                            it.
                          required:
                          - value
                          - low
                          - high
                          - steps
                          type: object
                          properties:
                            value:
                              type: number
                            low:
                              type: number
                            high:
                              type: number
                            steps:
                              type: integer
                        sameArgumentsUnchanged:
                          description: A figure with its 95% interval, and the rehearsed steps behind
                            it.
                          required:
                          - value
                          - low
                          - high
                          - steps
                          type: object
                          properties:
                            value:
                              type: number
                            low:
                              type: number
                            high:
                              type: number
                            steps:
                              type: integer
                        tokens:
                          description: A figure with its 95% interval, and the rehearsed steps behind
                            it.
                          required:
                          - value
                          - low
                          - high
                          - steps
                          type: object
                          properties:
                            value:
                              type: number
                            low:
                              type: number
                            high:
                              type: number
                            steps:
                              type: integer
                        tokensUnchanged:
                          description: A figure with its 95% interval, and the rehearsed steps behind
                            it.
                          required:
                          - value
                          - low
                          - high
                          - steps
                          type: object
                          properties:
                            value:
                              type: number
                            low:
                              type: number
                            high:
                              type: number
                            steps:
                              type: integer
                        harm:
                          type: string
                    type: array
                  neverPrune:
                    description: The tools that the model loses unless they are declared.
                    items:
                      type: string
                    type: array
                  options:
                    description: The simulated saving and miss rate of `append` and of `lean`, at the
                      measured rates.
                    items:
                      description: A kind of top-up, simulated with the rates that rehearsals measured.
                      required:
                      - topUp
                      - savedUsd
                      - missRate
                      type: object
                      properties:
                        topUp:
                          description: How a session gets the tools that its first message did not foresee.
                          enum:
                          - none
                          - append
                          - lean
                          type: string
                        savedUsd:
                          type: number
                        missRate:
                          type: number
                    type: array
                  recommended:
                    description: The option that saves most within the miss rate's limit, or `none` if
                      neither does.
                    enum:
                    - none
                    - append
                    - lean
                    type: string
              watchdog:
                description: The watchdog's last run.
                required:
                - verdict
                - message
                - lastRun
                type: object
                properties:
                  savedUsd:
                    description: The dollars saved under this generation and split, after our costs. Negative
                      is a loss.
                    type: number
                  savedUsdInterval:
                    description: The confidence interval of `savedUsd`. An estimate has none.
                    items:
                      type: number
                    maxItems: 2
                    minItems: 2
                    type: array
                  savedUsdPerMonth:
                    description: The saving as a monthly rate.
                    type: number
                  savedUsdEstimated:
                    description: True in shadow, where the saving is simulated.
                    type: boolean
                  verdict:
                    description: The result. In shadow, `pass` means that you can switch to `active`.
                    enum:
                    - pass
                    - fail
                    - inconclusive
                    - error
                    type: string
                  message:
                    description: The verdict with its figures.
                    type: string
                  generation:
                    description: The generation that it judged.
                    type: string
                  routedSessions:
                    description: Finished sessions in the routed arm.
                    type: integer
                  controlSessions:
                    description: Finished sessions that kept the full list.
                    type: integer
                  costChange:
                    description: The measured change in billed cost per session. Negative is a saving.
                    type: number
                  costInterval:
                    description: The confidence interval of `costChange`.
                    items:
                      type: number
                    maxItems: 2
                    minItems: 2
                    type: array
                  estimatedSaving:
                    description: The simulated saving of the whole bill, in shadow.
                    type: number
                  estimatedSavingInterval:
                    description: The 95% interval of `estimatedSaving`.
                    items:
                      type: number
                    maxItems: 2
                    minItems: 2
                    type: array
                  savingByCause:
                    description: The simulated shares of the bill that fewer tools, a kept cache and compression
                      save.
                    required:
                    - fewerTools
                    - steadyOrder
                    - cacheMarks
                    - compression
                    type: object
                    properties:
                      fewerTools:
                        type: number
                      steadyOrder:
                        type: number
                      cacheMarks:
                        type: number
                      compression:
                        type: number
                  lostCache:
                    description: What in the agent's own requests breaks the cache, with the fix for each.
                    items:
                      description: Something in the agent's own requests that keeps the provider's cache
                        from being read.
                      required:
                      - cause
                      - shareOfSessions
                      - fix
                      type: object
                      properties:
                        cause:
                          description: What in the agent's own request keeps the provider's cache from
                            being read.
                          enum:
                          - no-marks
                          - tool-order
                          - tools-changed
                          - instruction-changed
                          - conversation-changed
                          type: string
                        shareOfSessions:
                          type: number
                        shareOfBill:
                          type: number
                        fix:
                          type: string
                    type: array
                  asked:
                    description: 'With `topUp: lean`, the control sessions that would have had to ask
                      for a tool.'
                    required:
                    - count
                    - of
                    type: object
                    properties:
                      count:
                        type: integer
                      of:
                        type: integer
                  missRate:
                    description: The share of control sessions that called a tool outside their menu.
                    type: number
                  misses:
                    description: The counts behind `missRate`.
                    required:
                    - count
                    - of
                    type: object
                    properties:
                      count:
                        type: integer
                      of:
                        type: integer
                  missInterval:
                    description: The confidence interval of `missRate`.
                    items:
                      type: number
                    maxItems: 2
                    minItems: 2
                    type: array
                  routedFailures:
                    description: Routed sessions that ended in an error.
                    required:
                    - count
                    - of
                    type: object
                    properties:
                      count:
                        type: integer
                      of:
                        type: integer
                  controlFailures:
                    description: Control sessions that ended in an error.
                    required:
                    - count
                    - of
                    type: object
                    properties:
                      count:
                        type: integer
                      of:
                        type: integer
                  unpricedSessions:
                    description: Sessions left out of the cost, for lack of token counts.
                    type: integer
                  traffic:
                    description: Activity by arm, decisions by reason, the most missed tools, and the
                      result cache.
                    type: object
                    properties:
                      arms:
                        additionalProperties:
                          description: One arm's root sessions, and what they did on average.
                          required:
                          - sessions
                          - turns
                          - toolCalls
                          - distinctTools
                          type: object
                          properties:
                            sessions:
                              type: integer
                            turns:
                              type: number
                            toolCalls:
                              type: number
                            distinctTools:
                              type: number
                        type: object
                      reasons:
                        additionalProperties:
                          type: integer
                        type: object
                      mostMissed:
                        additionalProperties:
                          type: integer
                        type: object
                      cachedCalls:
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
                      optimizedTokens:
                        type: integer
                      toppedUp:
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
                  sessionsNeeded:
                    description: About how many more sessions a verdict needs.
                    type: integer
                  recovered:
                    description: Routed sessions that got a tool that they needed from `find_tools`.
                    required:
                    - count
                    - of
                    type: object
                    properties:
                      count:
                        type: integer
                      of:
                        type: integer
                  routedOutcomes:
                    description: Routed sessions that have an outcome.
                    required:
                    - count
                    - of
                    type: object
                    properties:
                      count:
                        type: integer
                      of:
                        type: integer
                  controlOutcomes:
                    description: Control sessions that have an outcome.
                    required:
                    - count
                    - of
                    type: object
                    properties:
                      count:
                        type: integer
                      of:
                        type: integer
                  outcomeChange:
                    description: The mean outcome of routed sessions, minus that of controls.
                    type: number
                  outcomeInterval:
                    description: The confidence interval of `outcomeChange`.
                    items:
                      type: number
                    maxItems: 2
                    minItems: 2
                    type: array
                  workChange:
                    description: The relative change in tool calls per session.
                    type: number
                  overheadUsd:
                    description: What the router's own calls to a hosted judge or embedder cost.
                    type: number
                  pricedSessions:
                    description: The sessions behind the cost figure.
                    type: integer
                  lastRun:
                    description: When the watchdog's last Job ended.
                    format: date-time
                    type: string
            default:
              observedGeneration: -1
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name is the app's, a label value of at most 63 characters
{{- end }}
