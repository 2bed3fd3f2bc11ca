{{- $resizer := .Values.driver.resizer }}
{{- $snapshots := and .Values.snapshots.enabled .Values.snapshots.controller.enabled }}
{{- if and .Values.driver.enabled (or $resizer.enabled $snapshots) }}
{{- $id := list . "controller" }}
{{- include "homelab.account" $id }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "homelab.name" $id }}
  labels: {{- include "homelab.labels" $id | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, update, patch]}
  {{- if $resizer.enabled }}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims/status], verbs: [patch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattributesclasses], verbs: [get, list, watch]}
  {{- end }}
  {{- if $snapshots }}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [update]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotclasses], verbs: [get, list, watch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [get, list, watch, update, patch, delete]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots/status, volumesnapshotcontents/status], verbs: [update, patch]}
  {{- end }}
---
# What the cluster needs once rather than on each node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "homelab.name" $id }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "homelab.labels" $id | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "homelab.selector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "homelab.labels" $id | nindent 8 }}
        sidecar.istio.io/inject: "false"
    spec:
      serviceAccountName: {{ include "homelab.name" $id }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.driver.nodeSelector }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532}
      containers:
        {{- if $resizer.enabled }}
        - name: resizer
          {{- include "homelab.image" (list . $resizer.image) | nindent 10 }}
          args: [--csi-address=/csi/csi.sock, --handle-volume-inuse-error=false]
          env: {{- include "homelab.smallGo" . | nindent 12 }}
          resources: {{ toJson $resizer.resources }}
          securityContext: {{- include "homelab.unprivileged" . | nindent 12 }}
          volumeMounts: [{name: socket, mountPath: /csi}]
        # The resizer only asks this driver what it can do, and then leaves the growing to each node. It has no
        # real pool.
        - name: driver
          {{- include "homelab.image" (list . .Values.driver.image) | nindent 10 }}
          args: [serve, "--endpoint=unix:///csi/csi.sock", --node-id=none, --pool=/csi/pool, --driver-name={{ .Values.driver.name }}]
          env: [{name: HOMELAB_LOG_FORMAT, value: {{ .Values.logFormat }}}]
          resources: {requests: {cpu: 1m, memory: 8Mi}}
          securityContext: {{- include "homelab.unprivileged" . | nindent 12 }}
          volumeMounts: [{name: socket, mountPath: /csi}]
        {{- end }}
        {{- if $snapshots }}
        - name: snapshot-controller
          {{- include "homelab.image" (list . .Values.snapshots.controller.image) | nindent 10 }}
          args: [--enable-distributed-snapshotting]
          env: {{- include "homelab.smallGo" . | nindent 12 }}
          resources: {{ toJson .Values.snapshots.controller.resources }}
          securityContext: {{- include "homelab.unprivileged" . | nindent 12 }}
        {{- end }}
      volumes:
        - {name: socket, emptyDir: {}}
{{- end }}
