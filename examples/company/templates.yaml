# What all teams build on.
templates:
  app:
    chart: {path: charts/app}
    values:
      image:
        repository: << shared.cloud.registry >>/<< service.name >>
      env:
        - {name: LOG_LEVEL, value: debug}
        - {name: REGION, value: << shared.region >>}
    overrides:
      production:
        values:
          replicas: 2
          env: !merge [{name: LOG_LEVEL, value: info}]
      production+eu:
        values:
          env: !append [{name: DATA_RESIDENCY, value: eu}]

  public:
    extends: app
    dependsOn: [gateway]
    values:
      host: << service.name >>.<< shared.domain >>
