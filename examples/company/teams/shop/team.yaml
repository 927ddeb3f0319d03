shared:
  shop: {currency: EUR}

templates:
  shop:
    extends: app
    only: [storefront]
    namespace: shop
    labels: {team: shop}
    argocd: {project: shop}
  tenant:
    extends: shop
    forEach: << shared.tenants >>
    namespace: tenant-<< each.key >>

services:
  web: {extends: [shop, public], values: {image: {tag: "5.2.0"}}}
  api: {extends: [shop, public], values: {image: {tag: "5.1.3"}}}
  checkout:
    extends: shop
    dependsOn: [payments]
    values:
      image: {tag: "2.8.0"}
      env: !append [{name: CURRENCY, value: << shared.shop.currency >>}]
    overrides:
      staging:
        values: {image: {tag: "2.9.0"}}
  cart: {extends: shop, values: {image: {tag: "1.7.2"}}}
  catalog: {extends: shop, values: {image: {tag: "4.0.1"}}}
  payments: {extends: shop, values: {image: {tag: "3.3.0"}}}
  search: {extends: shop, values: {image: {tag: "1.2.9"}}}
  reviews: {extends: shop, values: {image: {tag: "0.9.4"}}}
  shipping: {extends: shop, values: {image: {tag: "2.1.0"}}}
  mailer: {extends: shop, values: {image: {tag: "1.0.6"}}}

  # One of each for every tenant of a cluster.
  db:
    extends: tenant
    dependsOn: [db-operator]
    protect: true
    values:
      image: {repository: << shared.cloud.registry >>/postgres, tag: "16.4"}
  portal:
    extends: [tenant, public]
    dependsOn: !append [db-<< each.key >>]
    values:
      image: {repository: << shared.cloud.registry >>/portal, tag: "7.0.2"}
      env: !append
        - {name: PLAN, value: << each.value.plan >>}
        - {name: SEATS, value: "<< each.value.seats | default(10) >>"}
