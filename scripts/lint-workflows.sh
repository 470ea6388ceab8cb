#!/usr/bin/env bash
# Runs actionlint on our own workflows and the example ones. It needs micromamba the first time.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.cache/actionlint
[[ -x $tools/bin/actionlint ]] || micromamba create -q -y -p "$tools" -c conda-forge actionlint

# actionlint checks a local action's inputs and outputs only in a repository that has workflows.
repo=$(mktemp -d)
trap 'rm -rf "$repo"' EXIT
mkdir -p "$repo/.git" "$repo/.github/workflows"
cp action.yml "$repo"
cp .github/workflows/*.yml examples/github/*.yml "$repo/.github/workflows"
cd "$repo"
"$tools/bin/actionlint"
