# The values of Traefik's chart that the operator sets, with the defaults that they have on k3s.
deployment: {kind: Deployment}
providers: {kubernetesGateway: {enabled: false}}
ports: {websecure: {transport: {respondingTimeouts: {readTimeout: 60s}}}}
service: {spec: {type: LoadBalancer}}
