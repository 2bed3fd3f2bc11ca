storage:
  # The first pool: a directory on every node that runs the driver.
  path: /data/volumes
  # Further pools, for a class's storageLocation or an Environment's storage.location.
  extraPools: []
  # These three shape the class `homelab`. `homelab-scratch` follows the last two.
  reclaimPolicy: Retain
  allowVolumeExpansion: true
  volumeBindingMode: WaitForFirstConsumer
  # `homelab` or `homelab-scratch`, to make that class the cluster's default.
  defaultClass: ""
  # Free space that new volumes and snapshots must leave in each pool: a size, or a share such as 5%.
  reserve: 1Gi
  # Other reserves for single pools, as in {/mnt/media: 50Gi}.
  poolReserves: {}
  trash:
    # How long a deleted volume can be restored, such as 30m, 72h or 7d. With 0s it is removed at once.
    keep: 72h
    # Purge early, oldest first, when a pool runs short.
    purgeWhenShort: true
  accounting:
    # Refuse claims once their sizes add up to `overcommit` times a pool, and schedule pods by what is left.
    enabled: false
    overcommit: 1

snapshots:
  # Needs the VolumeSnapshot CRDs. Adds csi-snapshotter to each node, and the VolumeSnapshotClass `homelab`.
  enabled: false
  deletionPolicy: Delete
  # `required` refuses a snapshot that would not show a single instant.
  atomic: auto
  snapshotter:
    image:
      repository: registry.k8s.io/sig-storage/csi-snapshotter
      tag: v8.6.0
      pullPolicy: IfNotPresent
    resources:
      requests: {cpu: 10m, memory: 32Mi}
  controller:
    # Switch it off if the cluster has one, and give that one --enable-distributed-snapshotting.
    enabled: true
    image:
      repository: registry.k8s.io/sig-storage/snapshot-controller
      tag: v8.6.0
      pullPolicy: IfNotPresent
    resources:
      requests: {cpu: 10m, memory: 32Mi}

driver:
  enabled: true
  name: homelab-operator-local-path
  # k0s: /var/lib/k0s/kubelet. MicroK8s: /var/snap/microk8s/common/var/lib/kubelet.
  kubeletDir: /var/lib/kubelet
  # Holds a note of each pool. It must be outside the pools and outside kubelet's directory.
  stateDir: /var/lib/homelab-csi
  image:
    repository: localhost/homelab-csi
    # By default the chart's appVersion.
    tag: ""
    pullPolicy: IfNotPresent
  logLevel: info
  resources:
    requests: {cpu: 10m, memory: 24Mi}
  nodeSelector: {}
  tolerations:
    - operator: Exists
  provisioner:
    image:
      repository: registry.k8s.io/sig-storage/csi-provisioner
      tag: v6.3.0
      pullPolicy: IfNotPresent
    resources:
      requests: {cpu: 10m, memory: 48Mi}
  # One for the whole cluster. Without it no claim grows.
  resizer:
    enabled: true
    image:
      repository: registry.k8s.io/sig-storage/csi-resizer
      tag: v2.2.1
      pullPolicy: IfNotPresent
    resources:
      requests: {cpu: 10m, memory: 32Mi}

operator:
  enabled: true
  image:
    repository: localhost/homelab-operator
    tag: ""
    pullPolicy: IfNotPresent
  logLevel: info
  clusterDomain: cluster.local
  # How often to look for drift that Kubernetes cannot report, such as a dropped Postgres role.
  resyncSeconds: 60
  # How long the deletion of an AuthentikClient waits for a server that does not answer.
  abandonAfterSeconds: 300
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector: {}
  tolerations: []

# Keeps generated credentials on a retained volume, so that they outlive the cluster.
keyring:
  enabled: true
  # By default the class homelab-keyring, which this chart makes. Without the driver, name one or there is no keyring.
  storageClass: ""
  # A Secret in the release's namespace whose key `key` encrypts the entries. Keep a copy: a rebuild needs it.
  keySecret: ""
  resources:
    requests: {cpu: 1m, memory: 8Mi}
  nodeSelector: {}
  tolerations: []

# What the operator installs through Flux. Switching a part off leaves what is installed as it is. A part
# without a `version` keeps the one that it has, and a new install gets the current one.
bootstrap:
  certManager:
    enabled: true
    # version: v1.21.1
  istio:
    enabled: true
    # version: 1.30.3
  gateway:
    enabled: true
  authentikRepository:
    enabled: true
  issuer:
    enabled: true
    # email: me@my-domain.net
    server: https://acme-v02.api.letsencrypt.org/directory
    # By default the key api-token of the Secret cloudflare-api-token, in the namespace cert-manager. With an
    # email, the key api-key of cloudflare-api-key. secretName and secretKey name others.
    cloudflare: {}

# text, or json for one object per line.
logFormat: text

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitors: false
  alerts: false
  # A ConfigMap that Grafana's sidecar picks up.
  dashboard: false
  # For all three, as in {release: kube-prometheus-stack}.
  labels: {}

imagePullSecrets: []
