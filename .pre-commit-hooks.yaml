- id: podkeel
  name: podkeel check
  description: Fails on manifests that podkeel would deny.
  entry: podkeel check --quiet --skip-other-files
  language: python
  types: [yaml]
  # Chart templates are not YAML until they are rendered.
  exclude: (^|/)templates/
  # One run, so that Namespace objects count for workloads in other files.
  require_serial: true
