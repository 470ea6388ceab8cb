# Measures each pull request on Snowflake, and requires approval from the owners that it affects.
# Make the status midwatch/analytics a required check.
name: midwatch
on:
  pull_request:
    types: [opened, synchronize, reopened, closed] # closed is only for write-back
  pull_request_review:
    types: [submitted, dismissed]

permissions:
  contents: read
  pull-requests: write
  statuses: write

# One run at a time, so that two never race for the comment.
concurrency:
  group: midwatch-${{ github.event.pull_request.number }}
  cancel-in-progress: ${{ github.event.action == 'synchronize' }}

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: pipx install --include-deps dbt-snowflake
      - uses: ./ # In your repository: OWNER/midwatch@COMMIT
        id: midwatch
        with:
          project: analytics
          target: prod
          fail-on: block
          snowflake-key: ${{ secrets.MIDWATCH_SNOWFLAKE_KEY }}
          slack-token: ${{ secrets.SLACK_BOT_TOKEN }}
          slack-channel: '#data-eng-alerts'
          datahub-token: ${{ secrets.DATAHUB_GMS_TOKEN }}
          write-back: true
        env:
          MIDWATCH_SNOWFLAKE_ACCOUNT: ${{ vars.SNOWFLAKE_ACCOUNT }}
          DATAHUB_GMS_URL: ${{ vars.DATAHUB_GMS_URL }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.midwatch.outputs.record-file }}
        with:
          name: midwatch
          path: |
            ${{ steps.midwatch.outputs.record-file }}
            ${{ steps.midwatch.outputs.compat-file }}
