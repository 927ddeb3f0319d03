# Two Argo CD hubs whose clusters switch add-ons on by label, and shops on Fleet.
version: 1
project:
  name: acme
  repo: https://git.example.com/acme/gitops.git
  engine: argocd

installations:
  test: {context: hub-test}
  live: {context: hub-live, argocd: {namespace: gitops}}
  edge: {context: rancher, engine: fleet}

shared:
  memory: 512Mi
  currency: EUR

groups:
  # One label for each add-on.
  with-certs: {selector: {matchLabels: {enable_cert_manager: "true"}}}
  with-dns: {selector: {matchLabels: {enable_external_dns: "true"}}}
  with-secrets: {selector: {matchLabels: {enable_external_secrets: "true"}}}
  with-logs: {selector: {matchLabels: {enable_fluent_bit: "true"}}}
  with-karpenter: {selector: {matchLabels: {enable_karpenter: "true"}}}
  with-keda: {selector: {matchLabels: {enable_keda: "true"}}}
  with-kyverno: {selector: {matchLabels: {enable_kyverno: "true"}}}
  with-metrics: {selector: {matchLabels: {enable_metrics_server: "true"}}}
  with-traefik: {selector: {matchLabels: {enable_traefik: "true"}}}
  with-velero: {selector: {matchLabels: {enable_velero: "true"}}}

  # A shop's hardware, wave and country. Later groups outrank earlier ones.
  pi: {selector: {matchLabels: {hardware: pi}}, shared: {memory: 256Mi}}
  server: {selector: {matchLabels: {hardware: server}}, shared: {memory: 2Gi}}
  early: {selector: {matchLabels: {wave: "1"}}}
  middle: {selector: {matchLabels: {wave: "2"}}}
  denmark: {selector: {matchLabels: {country: dk}}, shared: {currency: DKK}}
  poland: {selector: {matchLabels: {country: pl}}, shared: {currency: PLN}}
  sweden: {selector: {matchLabels: {country: se}}, shared: {currency: SEK}}

  # The odd shop is one more group, listed last.
  airport: {selector: {matchLabels: {shop: "0412"}}, shared: {currency: USD}}

clusters:
  staging: {installation: test, selector: {matchLabels: {managed-by: platform}}}
  production: {installation: live, selector: {matchLabels: {managed-by: platform}}}
  shops: {installation: edge, selector: {matchLabels: {kind: shop}}}

stages: [staging, production, early, middle, shops]

templates:
  addon:
    namespace: << service.name >>
    chart: {repo: "https://charts.example.com", name: << service.name >>}
    except: [shops]

services:
  cert-manager: {extends: addon, only: [with-certs], chart: {version: 1.18.2}}
  external-dns: {extends: addon, only: [with-dns], chart: {version: 1.18.0}}
  external-secrets: {extends: addon, only: [with-secrets], chart: {version: 0.19.2}}
  fluent-bit: {extends: addon, only: [with-logs], chart: {version: 0.52.0}}
  karpenter: {extends: addon, only: [with-karpenter], chart: {version: 1.6.3}}
  keda: {extends: addon, only: [with-keda], chart: {version: 2.17.2}}
  kyverno: {extends: addon, only: [with-kyverno], chart: {version: 3.5.1}}
  metrics-server: {extends: addon, only: [with-metrics], chart: {version: 3.13.0}}
  velero: {extends: addon, only: [with-velero], chart: {version: 10.1.0}, protect: true}

  traefik:
    extends: addon
    only: [with-traefik]
    chart: {version: 40.3.0}
    dependsOn: [{name: cert-manager, optional: true}]
    values:
      logs: {general: {level: INFO}}
    byChartVersion:
      ">=41":
        values:
          logs: !unset
          log: {level: INFO}
    overrides:
      staging: {chart: {version: 41.0.0}}

  till:
    only: [shops]
    chart: {path: charts/till}
    values:
      image: {repository: registry.example.com/acme/till, tag: "1.9.0"}
      memory: << shared.memory >>
      currency: << shared.currency >>
    overrides:
      early: {values: {image: {tag: "2.0.0"}}}
      early+pi: {values: {debug: true}}
