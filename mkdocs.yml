site_name: gitopsmith
site_description: Generate a DRY Rancher Fleet or Argo CD repo from one spec.
use_directory_urls: false  # so that site/ can be read from disk
strict: true

theme:
  name: readthedocs

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - tutorial.md
  - Guides:
      - guides/start-a-repo.md
      - guides/connect-clusters.md
      - guides/edit.md
      - guides/say-it-once.md
      - guides/labels.md
      - guides/installations.md
      - guides/secrets.md
      - guides/recipes.md
      - guides/preview.md
      - guides/render.md
      - guides/report.md
      - guides/check.md
      - guides/write-a-rule.md
      - guides/regenerate.md
      - guides/release.md
      - guides/status.md
      - guides/history.md
      - guides/lint.md
      - guides/adopt.md
      - guides/adopt-argocd.md
  - Explanations:
      - explanations/layers.md
      - explanations/template-languages.md
      - explanations/fleet.md
      - explanations/argocd.md
  - Reference:
      - reference/glossary.md
      - reference/commands.md
      - reference/settings.md
      - reference/spec.md
      - reference/rules.md
      - reference/lint-fleet.md
      - reference/lint-argocd.md
      - reference/check.md
      - reference/import.md
      - reference/lock-file.md
      - reference/preview.md
      - reference/python-api.md
      - reference/limits.md
      - reference/performance.md
  - contributing.md
