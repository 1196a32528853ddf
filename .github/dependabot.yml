version: 2
updates:
  - package-ecosystem: github-actions
    directory: /
    schedule: {interval: monthly}
    groups:
      actions:
        patterns: ["*"]
  # This proposes changes to the bounds in pyproject.toml. Follow each with `make lock`.
  - package-ecosystem: pip
    directory: /
    schedule: {interval: monthly}
