site_name: peract2-zarr
site_dir: build/site
use_directory_urls: false  # So that the built pages also open from the disk.
exclude_docs: "*.py"
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
hooks: [docs/generated.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            heading_level: 3
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - toc: {permalink: true, toc_depth: 3}
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Making a store:
      - converting.md
      - sources.md
      - robots.md
      - keyframes.md
      - recording.md
      - remote.md
  - Checking and changing it:
      - viewing.md
      - auditing.md
      - editing.md
  - Using it:
      - training.md
      - evaluating.md
      - exporting.md
  - Reference:
      - api.md
      - format.md
      - performance.md
      - development.md
