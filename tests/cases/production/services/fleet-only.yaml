services:
  legacy:
    except: [rancher]
    chart: {path: charts/app}
    kustomize: kustomize/legacy
    manifestsBefore: manifests/overrides
    valuesFrom:
      - {configMap: legacy-tuning}
      - {secret: legacy-licence, key: licence.yaml, namespace: shop}
    values:
      replicas: 1
      licence: {owner: acme, key: none}
      zones: [a, b]
    overrides:
      prod:
        values: {replicas: 3, tier: gold}
