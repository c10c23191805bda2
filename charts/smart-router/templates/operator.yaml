{{- $operator := list . "operator" }}
{{- $replicas := .Values.operator.replicas | int }}
{{- $port := .Values.webhook.port | int }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "smart-router.metadata" $operator | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  strategy: # a new pod serves the webhook before an old one stops
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  # A Service lags behind its pod, and a pod created right after `helm --wait` would miss the webhook.
  minReadySeconds: 3
  selector:
    matchLabels:
      {{- include "smart-router.selector" $operator | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "smart-router.selector" $operator | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "smart-router.pod" $operator | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "smart-router.selector" $operator | nindent 14 }}
      containers:
        - name: operator
          {{- include "smart-router.container" $operator | nindent 10 }}
          args:
            - operator
            - --image={{ include "smart-router.image" . }}
            - --sidecar-image={{ include "smart-router.sidecarImage" . }}
            - {{ include "smart-router.sidecarResources" . | printf "--sidecar-resources=%s" | quote }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.imagePullSecrets }}
            - --image-pull-secret={{ .name }}
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - --namespace={{ . }}
            {{- end }}
            - --store={{ .Values.store.url | default (printf "https://%s-store.%s.svc" .Release.Name .Release.Namespace) }}
            - --tls-dir=/etc/smart-router/tls
            - --lease={{ .Release.Namespace }}/{{ .Release.Name }}-operator
            - --webhook-port={{ $port }}
          ports:
            - {name: webhook, containerPort: {{ $port }}}
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          readinessProbe: # fails while it lacks a right, or cannot watch
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe: # fails when a watch has stalled
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: tls, mountPath: /etc/smart-router/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret:
            secretName: {{ include "smart-router.tlsSecret" . | quote }}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "smart-router.metadata" $operator | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "smart-router.selector" $operator | nindent 6 }}
{{- end }}
