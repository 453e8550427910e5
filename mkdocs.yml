site_name: senders
theme:
  font: false
nav:
  - index.md
  - tutorial.md
  - cookbook.md
  - coming-from.md
  - model.md
  - algorithms.md
  - kernels.md
  - embedding.md
  - gradients.md
  - inspecting.md
  - debugging.md
  - performance.md
  - architecture.md
  - cpp.md
  - reference.md
markdown_extensions:
  - pymdownx.superfences
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
            extensions: [docs/griffe_extension.py]
exclude_docs: |
  *.py
  *.dot
