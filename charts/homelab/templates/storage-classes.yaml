{{- if .Values.driver.enabled }}
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: {{ .Values.driver.name }}
  labels: {{- include "homelab.labels" (list . "csi") | nindent 4 }}
spec:
  attachRequired: false
  podInfoOnMount: false
  # Otherwise kubelet skips fsGroup for volumes that have no fsType.
  fsGroupPolicy: File
  storageCapacity: {{ .Values.storage.accounting.enabled }}
  volumeLifecycleModes: [Persistent]
{{- if .Values.snapshots.enabled }}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: homelab
  labels: {{- include "homelab.labels" (list . "csi") | nindent 4 }}
  # The default for this driver's volumes only.
  annotations: {snapshot.storage.kubernetes.io/is-default-class: "true"}
driver: {{ .Values.driver.name }}
deletionPolicy: {{ .Values.snapshots.deletionPolicy }}
parameters: {atomic: {{ .Values.snapshots.atomic }}}
{{- end }}
{{- range $name := list "homelab" "homelab-scratch" }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ $name }}
  labels: {{- include "homelab.labels" (list $ "csi") | nindent 4 }}
  {{- if eq $name $.Values.storage.defaultClass }}
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
  {{- end }}
provisioner: {{ $.Values.driver.name }}
allowVolumeExpansion: {{ $.Values.storage.allowVolumeExpansion }}
volumeBindingMode: {{ $.Values.storage.volumeBindingMode }}
{{- if eq $name "homelab" }}
reclaimPolicy: {{ $.Values.storage.reclaimPolicy }}
{{- else }}
reclaimPolicy: Delete
parameters: {reuseExisting: "false"}
{{- end }}
{{- end }}
{{- end }}
