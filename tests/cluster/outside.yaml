# What a cluster would find on the internet: a real ACME server, Pebble, and a stand-in for Cloudflare. The lab's DNS
# gives their Services' addresses for acme.outside.test and api.cloudflare.com.
apiVersion: v1
kind: Namespace
metadata: {name: outside}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: outside, namespace: outside}
spec:
  selector: {matchLabels: {app: outside}}
  template:
    metadata: {labels: {app: outside}}
    spec:
      containers:
        - name: pebble
          image: localhost/outside:1
          command: [pebble, -config=/pebble.json, "-dnsserver=127.0.0.1:53"]
          env:
            - {name: PEBBLE_VA_NOSLEEP, value: "1"}
            - {name: PEBBLE_WFE_NONCEREJECT, value: "0"}
            - {name: PEBBLE_AUTHZREUSE, value: "0"}
          readinessProbe: {tcpSocket: {port: 14000}, periodSeconds: 2, timeoutSeconds: 5}
        - name: cloudflare
          image: localhost/outside:1
          command: [stand-in-cloudflare, -token=right, -certificate=/outside.crt, -key=/outside.key]
---
apiVersion: v1
kind: Service
metadata: {name: outside, namespace: outside}
spec:
  clusterIP: 10.96.0.53
  selector: {app: outside}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: tcp-dns, port: 53}
    - {name: tls-cloudflare, port: 443}
    - {name: tls-acme, port: 14000}
    - {name: tls-acme-roots, port: 15000}
