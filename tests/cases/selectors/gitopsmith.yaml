# A cluster in every shop. The flagship is named, and the first selector that matches wins.
version: 1

project:
  name: shops
  repo: https://git.example.com/acme/shops.git

shared:
  store: << live.labels.store >>
  owner: '<< live.annotations["example.com/owner"] | default("no one: yet") >>'
  host: << live.name >>

defaults:
  chart: {path: charts/echo}

clusters:
  canaries:
    selector:
      matchLabels: {kind: shop}
      matchExpressions:
        - {key: canary, operator: In, values: ["true", "1.10"]}
        - {key: closed, operator: DoesNotExist}
  shops:
    selector:
      matchLabels: {kind: shop}
  flagship:
    target: shop-1
    shared: {store: "001", owner: head office, host: flagship}

services:
  till:
    manifests: manifests
    values:
      store: << shared.store >>
      entry: << cluster.name >>
      owner: << shared.owner >>
      url: "https://<< shared.host >>/a: b #c ${HOME} {{ .x }} \"<< shared.store >>\"\n"
      env:
        - {name: STORE, value: << shared.store >>}
        - {name: "${LITERAL}", value: 12345678, flag: true, none: null}
      nested: {store: << shared.store >>, literal: "${LEVEL:-info} {{ .y }}", "${key}": 1}

  signage:
    only: [shops]
    values: {literal: "${HOME}"}

  probe:
    only: [canaries]
    dependsOn: [till]
    values: {store: << shared.store >>, plain: "007"}
