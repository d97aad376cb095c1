site_name: bankalloc
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
nav:
  - index.md
  - tutorial.md
  - why-banks.md
  - Allocate:
      - allocators.md
      - c.md
      - interruption.md
      - embedding.md
  - Compare:
      - benchmark.md
      - strategies.md
      - comparing.md
      - adapters.md
      - workloads.md
      - metrics.md
      - host.md
  - Check:
      - fuzzing.md
  - Reference:
      - command-line.md
      - formats.md
      - api.md
      - performance.md
      - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            heading_level: 2
            merge_init_into_class: true
            members_order: source
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
