{{- if and .Values.operator.enabled (dig "privateCa" "enabled" (dig "certManager" "enabled" true .Values.bootstrap) .Values.bootstrap) }}
{{- $id := list . "private-ca" }}
# Browsers that trust the private CA believe it about any site, and cert-manager lets whoever may edit a namespace ask
# any ClusterIssuer for a certificate. So only those who may make ClusterIssuers can name this one, and cert-manager
# itself can pass their requests on. It cannot make such a Certificate from an Ingress's annotation.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "homelab.name" $id }}
  labels: {{- include "homelab.labels" $id | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [cert-manager.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [certificates, certificaterequests]
  matchConditions:
    - name: names-the-private-ca
      expression: object.spec.issuerRef.name == 'homelab-ca' && object.spec.issuerRef.?kind.orValue('') == 'ClusterIssuer'
    - name: is-new-or-changed
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - {name: issuers, expression: "authorizer.group('cert-manager.io').resource('clusterissuers')"}
  validations:
    - expression: >-
        variables.issuers.check('create').allowed() ||
        (request.resource.resource == 'certificaterequests' && variables.issuers.subresource('status').check('update').allowed())
      message: only a cluster administrator may ask homelab-ca for a certificate; an app gets its name through an HttpService
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "homelab.name" $id }}
  labels: {{- include "homelab.labels" $id | nindent 4 }}
spec:
  policyName: {{ include "homelab.name" $id }}
  validationActions: [Deny]
{{- end }}
