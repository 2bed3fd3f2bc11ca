{{- $monitoring := .Values.monitoring }}
{{- range $program, $component := dict "driver" "csi" "operator" "operator" }}
{{- if (get $.Values $program).enabled }}
{{- $id := list $ $component }}
{{- if $monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "homelab.monitoringMetadata" $id | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "homelab.selector" $id | nindent 6 }}
  podMetricsEndpoints:
    - port: health
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "homelab.monitoringMetadata" $id | nindent 2 }}
spec: {{- $.Files.Get (printf "monitoring/%s-alerts.yaml" $program) | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "homelab.monitoringMetadata" (list . (dict "grafana_dashboard" "1") "dashboard") | nindent 2 }}
data:
  homelab.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}

{{/* Takes a list: the root context, perhaps further labels, and the component's name. The user's labels win. */}}
{{- define "homelab.monitoringMetadata" -}}
{{- $labels := include "homelab.labels" . | fromYaml | merge (eq (len .) 3 | ternary (index . 1) dict) -}}
name: {{ include "homelab.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{ mergeOverwrite $labels ((first .).Values.monitoring.labels | default dict) | toJson }}
{{- end }}
