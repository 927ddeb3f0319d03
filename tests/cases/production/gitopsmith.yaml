# A Rancher estate with private repos. services/fleet-only.yaml holds what Argo CD refuses.
version: 1

project:
  name: shop
  repo: https://git.example.com/acme/shop-gitops.git
  credentials:
    git: shop-git
    charts:
      secret: shop-charts
      repos: [https://charts.example.com/private]
  fleet:
    values: configmap
    targetLabel: management.cattle.io/cluster-display-name

include: [services/*.yaml]

shared:
  vault: shop/<< cluster.name >>

defaults:
  secrets: {store: vault}
  sync: {serverSide: true, timeout: 300}

clusters:
  rancher: {target: local}
  staging:
  prod: {target: prod-eu}
