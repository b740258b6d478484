site_name: torchml
site_description: Classical machine learning for tables, on PyTorch tensors
strict: true
use_directory_urls: false  # so that the pages open from a folder too
hooks: [scripts/manual.py]
extra_css: [tables.css]

theme:
  name: readthedocs
  highlightjs: false  # which would come from the network
  navigation_depth: 3

markdown_extensions:
  - tables
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [scripts/manual.py]
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            inherited_members: true
            filters: ["!^_"]
            heading_level: 1
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# scripts/manual.py adds the README, the changelog and the API reference.
nav:
  - index.md
  - tutorial.md
  - Guides:
      - Get a model:
          - command-line.md
          - search.md
          - decisions.md
          - forecasting.md
          - counts-and-amounts.md
          - scale.md
          - gpu.md
      - Prepare a table:
          - tables.md
          - explore.md
          - cleaning.md
          - embeddings.md
      - Trust and ship it:
          - reports.md
          - explaining.md
          - monitoring.md
          - export.md
          - model-file.md
      - Use single models:
          - library.md
          - switching.md
          - linear.md
          - trees.md
          - networks-and-clusters.md
          - selection.md
          - metrics.md
      - notebooks.md
  - Project:
      - benchmarks.md
      - architecture.md
      - releasing.md
      - changelog.md
