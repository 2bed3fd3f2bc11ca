apiVersion: v2
name: homelab
description: Host-path storage that is found again, and an operator for the services that homelab apps need
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [csi, homelab, k3s, postgres, storage]
