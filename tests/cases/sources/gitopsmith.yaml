# Every kind of source that is not a Helm repository, and the settings that map to an engine's own.
version: 1

project:
  name: sources
  repo: https://git.example.com/acme/sources.git

clusters:
  dev:
  prod:

services:
  from-git:
    chart: {git: https://git.example.com/acme/upstream.git, path: charts/tool, ref: v1.0.0}
    values: {greeting: "{{ hello }} << cluster.name >>"}

  from-oci:
    chart: {repo: oci://registry.example.com/charts, name: cache, version: 1.2.3}
    values: {size: "007"}
    overrides:
      prod: {values: {replicas: 3}}

  plain:
    kustomize: kustomize/base
    overrides:
      prod: {kustomize: kustomize/overlays/prod}

  mixed:
    chart: {path: charts/crds}
    values: {where: << cluster.name >>}
    namespace: mixed
    namespaceLabels: {team: platform, version: 1.10}
    ignoreDrift:
      - {apiVersion: apps/v1, kind: Deployment, name: mixed, paths: [/spec/replicas]}
    fleet: {helm: {atomic: true}}
    argocd: {syncPolicy: {syncOptions: [PruneLast=true]}}
    overrides:
      prod: {skipCrds: true, protect: true}
