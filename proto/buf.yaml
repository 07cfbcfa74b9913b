version: v2
modules:
  - path: .
    excludes: [tools]
lint:
  use: [STANDARD]
  ignore:
    # Pulsar's protocol fixes these required fields and zero values.
    - varve/pulsar
