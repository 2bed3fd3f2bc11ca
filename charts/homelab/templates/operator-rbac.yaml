{{- if .Values.operator.enabled }}
{{- $id := list . "operator" }}
{{- $kinds := list "environments" "postgres-clusters" "postgresdatabases" }}
{{- $manage := "[get, list, watch, create, patch, delete]" }}
{{- include "homelab.account" $id }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "homelab.name" $id }}
  labels: {{- include "homelab.labels" $id | nindent 4 }}
rules:
  - {apiGroups: [homelab.mortenolsen.pro], resources: {{ toJson $kinds }}, verbs: {{ $manage }}}
  - apiGroups: [homelab.mortenolsen.pro]
    resources:
      {{- range $kinds }}
      - {{ . }}/status
      {{- end }}
    verbs: [patch]
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- range $kinds }}
      - {{ . }}.homelab.mortenolsen.pro
      {{- end }}
    verbs: [get, create, patch]
  - {apiGroups: [""], resources: [secrets, services], verbs: {{ $manage }}}
  - {apiGroups: [""], resources: [namespaces, persistentvolumeclaims], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: {{ $manage }}}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: {{ $manage }}}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
# The Lease has one fixed place, so that instances in different namespaces exclude each other too.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "homelab.name" $id }}
  namespace: kube-system
  labels: {{- include "homelab.labels" $id | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [homelab-operator], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "homelab.name" $id }}
  namespace: kube-system
  labels: {{- include "homelab.labels" $id | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "homelab.name" $id }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "homelab.name" $id }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
