# Comments on each pull request, from the code alone. It needs no secret.
name: midwatch
on: pull_request

permissions:
  contents: read
  pull-requests: write
  statuses: write

concurrency:
  group: midwatch-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: pipx install --include-deps dbt-duckdb
      - uses: ./ # In your repository: OWNER/midwatch@COMMIT
