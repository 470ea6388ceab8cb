#!/usr/bin/env bash
# Starts a cluster, builds the images, runs the tests that the arguments name, and stops the cluster.
# docs/kubernetes.md says how to use another cluster.
set -euo pipefail
cd "$(dirname "$0")/../.."
unset KUBECONFIG
vitest=(node_modules/.bin/vitest run --config test/cluster/vitest.config.ts "$@")
[[ -z ${TEST_CLUSTER_KUBECONFIG:-} ]] || exec "${vitest[@]}"

export CLUSTER_DIR=${CLUSTER_DIR:-/tmp/midwatch-cluster}
mkdir -p "$CLUSTER_DIR"
exec 9>"$CLUSTER_DIR/lock"
flock --nonblock 9 || { echo "Another run is using $CLUSTER_DIR. Wait for it, or set CLUSTER_DIR." >&2; exit 1; }

# The cluster's daemons must not inherit the lock, or a killed run would hold it for ever.
cluster() { test/cluster/cluster.sh "$@" 9>&-; }
step() { echo "[${SECONDS}s] $*"; }
trap 'wait; cluster down' EXIT
trap 'exit 130' INT TERM

# The cluster's network has no uplink, so whatever the tests need is installed first.
install_tools() {
  cluster tools
  node scripts/dbt-env.mjs >/dev/null
  [[ -x .cache/gitea/bin/gitea ]] || micromamba create -q -y -p "$PWD/.cache/gitea" -c conda-forge gitea
}

build() {
  cluster build "localhost/midwatch-$1:test" --target "$1" \
    --build-arg BASE=localhost/node-debian:dev --file agent-image/Dockerfile .
}

step "Installing"
install_tools &
installing=$!
cluster packages
cluster down
cluster base
step "Building the images"
build dispatcher
wait "$installing"
{ cluster up && cluster load localhost/midwatch-dispatcher:test; } &
starting=$!
build agent
wait "$starting"
step "Loading the agent image"
cluster load localhost/midwatch-agent:test

step "Testing"
cluster exec env TEST_CLUSTER_KUBECONFIG="$CLUSTER_DIR/state/kubeconfig" TEST_CLUSTER_HOST=10.244.0.1 \
  TEST_CLUSTER_LOCAL_NODE=test-node "${vitest[@]}"
step "Passed"
