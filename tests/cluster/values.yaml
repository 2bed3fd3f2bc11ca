# What the end-to-end tests install the chart with.
operator:
  resyncSeconds: 10
  abandonAfterSeconds: 10
  logLevel: trace
bootstrap:
  istio: {version: 1.29.2}
  issuer: {email: admin@lab.test}
snapshots:
  enabled: true
