site_name: senders
theme:
  font: false
extra_css:
  - style.css
nav:
  - index.md
  - Learn:
      - tutorial.md
      - cookbook.md
      - coming-from.md
  - Guides:
      - model.md
      - algorithms.md
      - kernels.md
      - embedding.md
      - gradients.md
      - inspecting.md
      - debugging.md
  - Reference:
      - reference/index.md
      - reference/running.md
      - reference/chaining.md
      - reference/schedulers.md
      - reference/algorithms.md
      - reference/parallel.md
      - reference/loops.md
      - reference/errors.md
      - reference/kernels.md
      - reference/embedding.md
      - reference/inspecting.md
      - reference/extending.md
      - reference/testing.md
      - cpp.md
  - About:
      - performance.md
      - architecture.md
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
            docstring_style: google
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false  # tests/test_reference.py checks, and knows overloads.
            filters: ["!^_", "!^lower$"]  # That hook is described once, under Scheduler.
            heading_level: 2
            inherited_members: true
            members_order: source
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature: false  # The extension shows how each name is called.
            show_attribute_values: false
            show_source: false
            extensions: [docs/griffe_extension.py]
exclude_docs: |
  *.py
  *.dot
