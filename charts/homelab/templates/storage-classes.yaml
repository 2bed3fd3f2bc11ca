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
  volumeLifecycleModes: [Persistent]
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
