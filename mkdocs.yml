# `make docs` builds this, and fails on a broken link or a page that is not listed here.
site_name: streamtally
site_dir: build/site
use_directory_urls: false # so that the site also opens from disk
exclude_docs: "*.py"
hooks: [docs/hooks.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /repository/
theme:
  name: readthedocs
  highlightjs: false # It would come from another host.
extra_css: [site.css]
markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/docstrings.py]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            filters: ["!^_"]
nav:
  - Home: index.md
  - install.md
  - Guides:
      - guides/gate-a-release.md
      - guides/watch-a-topic.md
      - guides/join-late-labels.md
      - guides/look-into-an-incident.md
      - guides/compare-two-models.md
  - The command: [command.md, files.md, lakes.md, payloads.md, classes.md, gating.md, history.md,
      explaining.md, comparing.md, late-labels.md]
  - Running a monitor: [kafka.md, alerts.md, notices.md, page.md, prometheus.md, many.md]
  - The library: [api.md, monitor.md, metrics.md, intervals.md, windows.md, scores.md, groups.md,
      scaling.md, river.md]
  - Internals: [limits.md, format.md, benchmarks.md, architecture.md]
