{{/* Takes (list REPOSITORY TAG). A values file turns a tag of digits into a float. */}}
{{- define "smart-router.reference" -}}
{{ first . }}:{{ kindIs "string" (last .) | ternary (last .) (int64 (last .)) }}
{{- end }}

{{- define "smart-router.image" -}}
{{ include "smart-router.reference" (list .Values.image.repository (.Values.image.tag | default .Chart.AppVersion)) }}
{{- end }}

{{- define "smart-router.sidecarImage" -}}
{{- $own := .Values.sidecar.image -}}
{{- $tag := $own.tag | default .Values.image.tag | default .Chart.AppVersion -}}
{{ include "smart-router.reference" (list ($own.repository | default .Values.image.repository) $tag) }}
{{- end }}

{{/* As JSON, with each quantity a string. */}}
{{- define "smart-router.sidecarResources" -}}
{{- $resources := dict -}}
{{- range $side, $amounts := .Values.sidecar.resources -}}
{{- $texts := dict -}}
{{- range $name, $amount := $amounts }}{{ $_ := set $texts $name (toJson $amount | trimAll "\"") }}{{ end -}}
{{- $_ := set $resources $side $texts -}}
{{- end -}}
{{ toJson $resources }}
{{- end }}

{{- define "smart-router.labels" -}}
app.kubernetes.io/name: smart-router
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list . NAMESPACE SUFFIX): the metadata of RELEASE-SUFFIX, ending in its labels. */}}
{{- define "smart-router.metadataIn" -}}
{{- $root := first . -}}
name: {{ $root.Release.Name }}-{{ last . }}
{{- with index . 1 }}
namespace: {{ quote . }}
{{- end }}
labels:
  {{- include "smart-router.labels" $root | nindent 2 }}
{{- end }}

{{/* Takes (list . SUFFIX): the same, in the release's namespace. */}}
{{- define "smart-router.metadata" -}}
{{ include "smart-router.metadataIn" (list (first .) (first .).Release.Namespace (last .)) }}
{{- end }}

{{/* Takes (list . COMPONENT). */}}
{{- define "smart-router.selector" -}}
app.kubernetes.io/name: smart-router
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list . COMPONENT): the part of a pod's spec that the operator and the store share. */}}
{{- define "smart-router.pod" -}}
{{- $root := first . -}}
serviceAccountName: {{ $root.Release.Name }}-{{ last . }}
enableServiceLinks: false
securityContext:
  {{- toYaml $root.Values.podSecurityContext | nindent 2 }}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key, $value := pick (get $root.Values (last .)) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ toYaml (dict $key $value) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list . COMPONENT): the part of a container that the two share. */}}
{{- define "smart-router.container" -}}
{{- $root := first . -}}
image: {{ include "smart-router.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
resources:
  {{- toYaml (get $root.Values (last .)).resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "smart-router.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" .Release.Name) }}
{{- end }}

{{/* A label selector for the namespaces that this release serves. */}}
{{- define "smart-router.namespaceSelector" -}}
matchExpressions:
  - key: kubernetes.io/metadata.name
    {{- if .Values.watchNamespaces }}
    operator: In
    values: {{ toJson .Values.watchNamespaces }}
    {{- else }}
    operator: NotIn
    values: [kube-system, kube-node-lease]
    {{- end }}
{{- end }}
