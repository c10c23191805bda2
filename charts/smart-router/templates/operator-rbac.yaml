apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "smart-router.metadata" (list . "operator") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "smart-router.metadata" (list . "leader") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .Release.Name }}-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "smart-router.metadata" (list . "leader") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-leader}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-operator, namespace: {{ quote .Release.Namespace }}}
{{- with .Values.watchNamespaces }}
---
# A deleted namespace takes its Role with it. This tells that apart from a right that is missing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "smart-router.metadataIn" (list $ "" "namespaces") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces], resourceNames: {{ toJson . }}, verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "smart-router.metadataIn" (list $ "" "namespaces") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $.Release.Name }}-namespaces}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-operator, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- /* One Role for each watched namespace, or else one ClusterRole. */}}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "smart-router.metadataIn" (list $ $namespace "operator") | nindent 2 }}
rules:
  - apiGroups: [smartrouter.dev]
    resources: [routergenerations]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [smartrouter.dev]
    resources: [holdouts]
    verbs: [get, list, watch, patch]
  - apiGroups: [smartrouter.dev]
    resources: [routergenerations/status, holdouts/status]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create] # each app's key. It can read or change no Secret, not even that one
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete] # it deletes a pod that its sidecar keeps from starting
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [apps] # to learn whose pods are being refused
    resources: [replicasets, statefulsets, daemonsets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "smart-router.metadataIn" (list $ $namespace "operator") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.Release.Name }}-operator}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-operator, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
