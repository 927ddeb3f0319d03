templates:
  platform:
    extends: app
    namespace: platform
    labels: {team: platform}

services:
  gateway:
    extends: platform
    values:
      image: {tag: "3.4.0"}
      files: {nginx.conf: !template << file.dir >>/gateway.conf}
  dashboards:
    extends: [platform, public]
    values: {image: {tag: "11.2.0"}}
    manifests: << file.dir >>/manifests/*.yaml
  metrics: {extends: platform, values: {image: {tag: "2.54.1"}}}
  logs: {extends: platform, values: {image: {tag: "3.1.0"}}}
  traces: {extends: platform, values: {image: {tag: "2.6.0"}}}
  alerts: {extends: platform, values: {image: {tag: "0.27.0"}}}
  dns: {extends: platform, values: {image: {tag: "0.15.0"}}}
  backups: {extends: platform, values: {image: {tag: "1.14.1"}}}
  policies: {extends: platform, values: {image: {tag: "1.12.5"}}}
  db-operator: {extends: platform, values: {image: {tag: "1.24.0"}}}
