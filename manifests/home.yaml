# An Environment with a certificate from the private CA. Put your own domain in before you apply it.
apiVersion: v1
kind: Namespace
metadata: {name: home}
---
apiVersion: homelab.mortenolsen.pro/v1
kind: Environment
metadata: {name: home, namespace: home}
spec:
  domain: home.example.com
  tls: {issuer: homelab-ca}
