templates:
  data:
    extends: app
    only: [dev, warehouse]
    namespace: data
    labels: {team: data}
    argocd: {project: data}
    values:
      env: !append [{name: BUCKET, value: << shared.cloud.bucket >>}]

services:
  ingest:
    extends: data
    dependsOn: [queue]
    values:
      image: {tag: "6.0.0"}
      files: !file << file.dir >>/sql/*.sql
    overrides:
      dev:
        values:
          env: !merge [!unset {name: BUCKET}]   # it writes to its own disk there
  notebooks: {extends: [data, public], values: {image: {tag: "4.2.5"}}}
  queue: {extends: data, values: {image: {tag: "3.8.0"}}}
  scheduler: {extends: data, values: {image: {tag: "2.10.1"}}}
  transform: {extends: data, values: {image: {tag: "1.8.3"}}}
  quality: {extends: data, values: {image: {tag: "0.18.0"}}}
  lineage: {extends: data, values: {image: {tag: "0.49.0"}}}
  features: {extends: data, values: {image: {tag: "0.40.1"}}}
  exports: {extends: data, values: {image: {tag: "1.3.0"}}}
  reports: {extends: data, values: {image: {tag: "0.50.2"}}}
