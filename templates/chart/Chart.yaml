apiVersion: v2
name: app
description: One container, with its Service, HTTPRoute and ConfigMap.
version: 0.1.0
annotations:
  starter-chart: shared  # new services may use this chart
