{{- if include "homelab.hasKeyring" . }}
{{- $id := list . "keyring" }}
{{- $keyring := .Values.keyring }}
{{- if not $keyring.storageClass }}
# The class `homelab` can be told to delete its volumes, and this one cannot.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: homelab-keyring
  labels: {{- include "homelab.labels" $id | nindent 4 }}
provisioner: {{ .Values.driver.name }}
# A class's mode cannot be changed, and this class has had its only claim, so an upgrade leaves it as it is.
volumeBindingMode: {{ (lookup "storage.k8s.io/v1" "StorageClass" "" "homelab-keyring").volumeBindingMode | default .Values.storage.volumeBindingMode }}
reclaimPolicy: Retain
parameters: {reclaimPolicy: Retain}
---
{{- end }}
# Its name leads to its data, and so does not depend on the release's.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: homelab-keyring
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "homelab.labels" $id | nindent 4 }}
spec:
  serviceName: homelab-keyring
  # Otherwise a pod that is not ready is never replaced by an upgrade.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "homelab.selector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "homelab.labels" $id | nindent 8 }}
        sidecar.istio.io/inject: "false"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson $keyring.nodeSelector }}
      tolerations: {{ toJson $keyring.tolerations }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: keyring
          {{- include "homelab.image" (list . .Values.operator.image) | nindent 10 }}
          args: [keyring, serve, --directory=/keyring, --token-file=/access/token, "--address=[::]:8082"]
          env:
            - {name: HOMELAB_LOG_FORMAT, value: {{ .Values.logFormat }}}
          ports:
            - {name: http, containerPort: 8082}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 30, timeoutSeconds: 5}
          resources: {{ toJson $keyring.resources }}
          securityContext: {{- include "homelab.unprivileged" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /keyring}
            - {name: access, mountPath: /access, readOnly: true}
      volumes:
        # The operator makes it.
        - {name: access, secret: {secretName: homelab-keyring}}
  # Unlike a claim in the chart, this one stays when the chart is uninstalled.
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: {{ $keyring.storageClass | default "homelab-keyring" | quote }}
        resources: {requests: {storage: 256Mi}}
---
apiVersion: v1
kind: Service
metadata:
  name: homelab-keyring
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "homelab.labels" $id | nindent 4 }}
spec:
  selector: {{- include "homelab.selector" $id | nindent 4 }}
  ports:
    - {name: http, port: 8082}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: homelab-keyring
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "homelab.labels" $id | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "homelab.selector" $id | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "homelab.selector" (list . "operator") | nindent 14 }}
      ports: [{port: 8082}]
{{- end }}
