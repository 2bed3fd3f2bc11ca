apiVersion: v2
name: traefik
description: A stand-in for the chart with which k3s installs Traefik. It runs the real Traefik, with that chart's defaults.
version: 0.0.0
