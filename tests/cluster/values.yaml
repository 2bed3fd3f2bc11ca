# What the end-to-end tests install the chart with.
operator:
  resyncSeconds: 10
  abandonAfterSeconds: 10
  logLevel: trace
bootstrap:
  istio: {version: 1.31.0}
  # These two are in outside.yaml.
  issuer: {email: admin@lab.test, server: "https://acme.outside.test:14000/dir", nameservers: ["10.96.0.53:53"]}
# As the lab's kubelets have it.
storage:
  evictionThreshold: 0%
snapshots:
  enabled: true
