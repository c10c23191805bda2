{{- if not .Values.store.url }}
{{- $store := list . "store" }}
{{- if not .Values.store.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "smart-router.metadata" $store | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: {{ .Values.store.size }}}
  {{- with .Values.store.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "smart-router.metadata" $store | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate} # the volume takes one writer
  selector:
    matchLabels:
      {{- include "smart-router.selector" $store | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "smart-router.selector" $store | nindent 8 }}
      {{- with .Values.store.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "smart-router.pod" $store | nindent 6 }}
      containers:
        - name: store
          {{- include "smart-router.container" $store | nindent 10 }}
          args:
            - store
            - --root=/data
            - --port=8443
            - --tls-cert=/etc/smart-router/tls/tls.crt
            - --tls-key=/etc/smart-router/tls/tls.key
            - --namespace-quota={{ .Values.store.namespaceQuota }}
            - --deleted-namespace-days={{ .Values.store.deletedNamespaceDays }}
            {{- range .Values.watchNamespaces }}
            - --namespace={{ . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8443}
          startupProbe:
            httpGet: &health {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: *health
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /etc/smart-router/tls, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.store.existingClaim | default (printf "%s-store" .Release.Name) | quote }}
        - name: tls
          secret:
            secretName: {{ include "smart-router.tlsSecret" . | quote }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "smart-router.metadata" $store | nindent 2 }}
spec:
  selector:
    {{- include "smart-router.selector" $store | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
{{- end }}
