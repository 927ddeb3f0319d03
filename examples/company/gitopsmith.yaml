# Three teams, 30 services and 10 tenants on 6 clusters. Each team keeps its services in its own
# folder. Try: gitopsmith show -l team=shop, or gitopsmith explain portal-acme --cluster prod-eu
version: 1

project:
  name: acme
  repo: https://git.example.com/acme/gitops.git
  engine: argocd                  # or fleet
  argocd:
    appProjects:                  # a team can deploy only into its own namespaces
      shop:
        destinations:
          - {name: "*", namespace: shop}
          - {name: "*", namespace: tenant-*}
      data:
        destinations:
          - {name: "*", namespace: data}

include: [templates.yaml, teams/*/team.yaml]

shared:
  domain: << cluster.name >>.example.com
  cloud: !include terraform/<< shared.region >>.json
  region: eu
  allowedRanges: [10.0.0.0/8]
  tenants:
    demo: {plan: free}

groups:
  production:
    shared:
      allowedRanges: !append [192.0.2.0/24]
      tenants:
        demo: !unset
    defaults:
      sync: {selfHeal: true}
  storefront:
  eu:
    shared:
      allowedRanges: !append [198.51.100.0/24]

clusters:
  dev:
    groups: [storefront, eu]
  staging:
    groups: [storefront, eu]
    shared:
      tenants:
        rehearsal: {plan: gold}
  prod-eu:
    groups: [production, storefront, eu]
    shared:
      tenants:
        acme: {plan: gold}
        globex: {plan: free}
        initech: {plan: gold, seats: 500}
  prod-us:
    groups: [production, storefront]
    shared:
      region: us
      tenants:
        hooli: {plan: gold}
        stark: {plan: gold, seats: 2000}
        wayne: {plan: free}
  prod-asia:
    groups: [production, storefront]
    shared:
      region: asia
      tenants:
        tyrell: {plan: gold}
        umbrella: {plan: free}
  warehouse:
    groups: [production, eu]
