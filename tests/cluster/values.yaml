# What the end-to-end tests install the chart with.
operator:
  resyncSeconds: 10
  logLevel: trace
