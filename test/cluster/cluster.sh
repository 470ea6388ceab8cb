#!/usr/bin/env bash
# A real one-node Kubernetes for tests, with no Docker engine and no image registry.
# Needs root, Debian 12, cgroup v1 and micromamba.
#
#   cluster.sh packages           install Debian's packages: the container runtime and the builder
#   cluster.sh tools              install Kubernetes and Helm
#   cluster.sh base               build localhost/node-debian:dev, a mock for node:*-bookworm-slim
#   cluster.sh build TAG ARGS...  `buildah bud ARGS...`; the layers are kept between clusters
#   cluster.sh up                 start an empty cluster
#   cluster.sh load TAG           copy a built image into the cluster
#   cluster.sh exec CMD...        run CMD on the cluster's network, with KUBECONFIG and PATH set
#   cluster.sh down               stop the cluster and delete its state (not what `exec` started)
#
# Everything runs in private network, mount, PID, IPC, UTS and cgroup namespaces. The network
# has no uplink: nothing can be pulled, and the host's routes and firewall are never touched.
# Pods reach a server started with `exec` at 10.244.0.1.
set -euo pipefail

BASE=${CLUSTER_DIR:-/tmp/midwatch-cluster} # keep it short: Unix sockets live below it
TOOLS=$BASE/tools
S=$BASE/state
SELF=$(readlink -f "$0")
NODE_IP=10.244.0.1 POD_CIDR=10.244.0.0/24 SERVICE_CIDR=10.96.0.0/24 API_VIP=10.96.0.1
export PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin KUBECONFIG=$S/kubeconfig
export KUBECACHEDIR=$S/kube-cache

. "${SELF%/*}/cluster-config.sh"

die() { echo "cluster.sh: $*" >&2; exit 1; }

# wait_for LABEL CMD...: poll for up to 90 s.
wait_for() {
  local label=$1 end=$((SECONDS + 90)); shift
  until ("$@") >/dev/null 2>&1; do
    ((SECONDS < end)) || die "timed out waiting for $label; logs are in $S/log"
    sleep 0.25
  done
  echo "[${SECONDS}s] $label"
}

# Prints the host PID of the cluster's init. The start time guards against a reused PID.
init_pid() {
  local pid started
  [[ -f $S/pid ]] && read -r pid started <"$S/pid" &&
    [[ $(cut -d' ' -f22 "/proc/$pid/stat" 2>/dev/null) == "$started" ]] && echo "$pid"
}

# Makes the folder, in memory if 8 GB are free. Unpacking an image on a disk is mostly waiting for it.
scratch() {
  mkdir -p "$1"
  (($(awk '/^MemAvailable/ {print $2}' /proc/meminfo) < 8000000)) || mount -t tmpfs -o mode=755 tmpfs "$1"
}

unmount() { if mountpoint -q "$1"; then umount "$1"; fi; }

in_net() {
  local pid; pid=$(init_pid) || die "the cluster is not up"
  nsenter --target "$pid" --net -- "$@"
}

cmd_packages() {
  local packages=(containerd runc containernetworking-plugins iptables iproute2 buildah catatonit openssl mmdebstrap)
  if dpkg -s "${packages[@]}" >/dev/null 2>&1; then return; fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
}

cmd_tools() {
  [[ -x $TOOLS/bin/kubelet ]] || micromamba create -q -y -p "$TOOLS" -c conda-forge \
    kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16 coredns=1.8.4
}

# Joins a new child of the caller's own cgroup in every hierarchy, so that the caller's limits
# still cover the pods, then becomes PID 1 of the new namespaces.
cmd__enter() {
  local controller path dir
  while IFS=: read -r _ controller path; do
    controller=${controller#name=}
    dir=/sys/fs/cgroup/${controller:-unified}${path%/}/test-cluster-$$
    mkdir "$dir" && echo "$dir" >>"$S/cgroups"
    [[ $controller != cpuset ]] || for f in cpus mems; do cat "$dir/../cpuset.$f" >"$dir/cpuset.$f"; done
    echo $$ >"$dir/cgroup.procs"
  done <<<"$(cat /proc/self/cgroup)"
  exec unshare --net --mount --pid --ipc --uts --cgroup --fork "$SELF" _init
}

start() { "$@" >"$S/log/$1.log" 2>&1 & }

cmd__init() {
  # /proc is still the host's, so this reads the PID by which the host knows this process.
  local stat; read -ra stat </proc/self/stat
  echo "${stat[0]} ${stat[21]}" >"$S/pid"
  mount -t proc proc /proc
  hostname test-node

  # Remount sysfs and the cgroups so that they show this namespace's view.
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  local controller dir
  while IFS=: read -r _ controller _; do
    [[ -n $controller ]] || continue
    dir=/sys/fs/cgroup/${controller#name=}
    mkdir "$dir"
    mount -t cgroup -o "${controller/name=/none,name=}" cgroup "$dir"
  done </proc/self/cgroup

  # The kubelet, containerd and CNI hard-code paths below these.
  mount -t tmpfs tmpfs /run
  mount --bind "$S/lib" /var/lib
  mount --bind "$S/log" /var/log

  # The kubelet wants these machine-wide settings. Show it private copies instead.
  local kv
  for kv in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    dir=$(mktemp -p /run); echo "${kv#*=}" >"$dir"
    mount --bind "$dir" "/proc/sys/${kv%=*}"
  done
  mount --make-rshared / # new peer groups: nothing propagates to the host

  ip link set lo up
  ip link add cni0 address 02:00:00:00:00:01 type bridge # a fixed MAC survives pods coming and going
  ip addr add "$NODE_IP/24" dev cni0
  ip link set cni0 up
  ip route add "$SERVICE_CIDR" dev cni0
  sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1 # both per namespace

  start containerd --config "$S/containerd.toml"
  # This etcd is too old to report progress on request. Without the short interval, a watch
  # that names no resourceVersion fails with 504 "Too large resource version" after 3 s.
  # A shorter one keeps both etcd and the API server busy.
  start etcd --experimental-watch-progress-notify-interval 1s \
    --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --bind-address "$NODE_IP" --advertise-address "$NODE_IP" --service-cluster-ip-range "$SERVICE_CIDR" \
    --tls-cert-file "$S/server.crt" --tls-private-key-file "$S/server.key" --client-ca-file "$S/ca.crt" \
    --authorization-mode RBAC --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$S/sa.key" --service-account-signing-key-file "$S/sa.key" \
    --kubelet-client-certificate "$S/admin.crt" --kubelet-client-key "$S/admin.key" \
    --kubelet-preferred-address-types InternalIP
  wait_for "API server" kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --root-ca-file "$S/ca.crt" --service-account-private-key-file "$S/sa.key" \
    --use-service-account-credentials --flex-volume-plugin-dir "$S/volume-plugins"
  start kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  start kubelet --kubeconfig "$KUBECONFIG" --config "$S/kubelet.yaml" --node-ip "$NODE_IP"
  # The zero leaves the machine-wide conntrack table size alone.
  start kube-proxy --kubeconfig "$KUBECONFIG" --proxy-mode iptables --cluster-cidr "$POD_CIDR" \
    --conntrack-max-per-core 0 --oom-score-adj 0 --healthz-bind-address 127.0.0.1:10256
  start coredns -conf "$S/Corefile"
  exec catatonit -P # reaps orphans; when it ends, the kernel ends the whole namespace
}

buildah_() { buildah --root "$BASE/images" --runroot "$BASE/images-run" --storage-driver overlay "$@"; }

cmd_build() { buildah_ bud --quiet --layers --pull-never --isolation chroot --tag "$@" >/dev/null; }

# buildah compresses the layers of an OCI archive, and copies those of a Docker archive twice. It does
# neither for a plain folder, which then lacks only an index.
cmd_load() {
  local d blobs digest; d=$(mktemp -d -p "$S/images") blobs=$d/blobs/sha256
  mkdir -p "$blobs"
  buildah_ push --quiet --disable-compression --format oci "$1" "dir:$blobs"
  read -r digest _ < <(sha256sum "$blobs/manifest.json")
  mv "$blobs/manifest.json" "$blobs/$digest"
  echo '{"imageLayoutVersion": "1.0.0"}' >"$d/oci-layout"
  cat >"$d/index.json" <<END
{"schemaVersion": 2, "manifests": [{
  "mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": "sha256:$digest",
  "size": $(stat -c %s "$blobs/$digest"), "annotations": {"io.containerd.image.name": "$1"}}]}
END
  tar -C "$d" -c . | ctr --address "$S/containerd.sock" --namespace k8s.io images import - >/dev/null
  rm -r "$d"
}

pause_image() {
  mkdir "$S/pause"
  cp -L "$(command -v catatonit)" "$S/pause/pause"
  printf 'FROM scratch\nCOPY pause /\nUSER 65535\nENTRYPOINT ["/pause", "-P"]\n' >"$S/pause/Dockerfile"
  cmd_build localhost/pause:dev "$S/pause"
  cmd_load localhost/pause:dev
}

# Debian with this machine's node, npm, package sources and trusted certificates, so that a real
# Dockerfile's apt-get, pip and npm steps run. For local tests only: never push it.
cmd_base() {
  local d=$BASE/debian npm; npm=$(readlink -f "$(command -v npm)")
  if ! buildah_ inspect --type image localhost/node-debian:dev >/dev/null 2>&1; then
    scratch "$d"
    # As in Debian's own images, dpkg does not sync each file.
    TMPDIR=$d mmdebstrap --quiet --variant=apt --include=ca-certificates --dpkgopt=force-unsafe-io \
      bookworm "$d/root.tar" /etc/apt/sources.list.d/debian.sources
    cp -L "$(command -v node)" "$d/node"
    cp -rT "${npm%/bin/*}" "$d/npm"
    cp -L "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$d/ca.pem"
    cat >"$d/Dockerfile" <<END
FROM scratch
ADD root.tar /
COPY node /usr/local/bin/
COPY npm /usr/local/lib/node_modules/npm
COPY ca.pem /etc/ssl/host-ca.pem
ENV NODE_EXTRA_CA_CERTS=/etc/ssl/host-ca.pem PIP_CERT=/etc/ssl/host-ca.pem SSL_CERT_FILE=/etc/ssl/host-ca.pem
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm && useradd -m -u 1000 node
END
    cmd_build localhost/node-debian:dev --layers=false "$d"
    unmount "$d"
    rm -r "$d"
  fi
}

node_schedulable() {
  [[ $(kubectl get node test-node -o 'jsonpath={.spec.taints}{.status.conditions[?(@.type=="Ready")].status}') == True ]]
}
service_rules() { in_net iptables-save -t nat | grep "$API_VIP" >/dev/null; }

cmd_up() {
  [[ ! -e $S ]] || die "$S exists; run 'down' first"
  [[ -d /sys/fs/cgroup/memory ]] || die "this script supports cgroup v1 only"
  mkdir -p "$S"/{log,lib,cni}
  scratch "$S/images"
  (write_config)
  # A clean environment keeps proxy settings away from the components.
  setsid -f env -i PATH="$PATH" CLUSTER_DIR="$BASE" \
    "$SELF" _enter </dev/null >"$S/log/init.log" 2>&1
  wait_for containerd test -S "$S/containerd.sock"
  pause_image
  wait_for "API server" in_net kubectl get --raw /readyz
  wait_for "node" in_net "$SELF" _schedulable
  wait_for "default service account" in_net kubectl get serviceaccount/default configmap/kube-root-ca.crt
  wait_for "Service rules" service_rules
}

cmd_down() {
  local pid dir
  if pid=$(init_pid); then
    kill -KILL "$pid"
    wait_for stopped test ! -e "/proc/$pid"
  fi
  if [[ -f $S/cgroups ]]; then
    while read -r dir; do
      [[ ! -d $dir ]] || wait_for "cgroup $dir" find "$dir" -depth -type d -delete >/dev/null
    done <"$S/cgroups"
  fi
  for dir in "$BASE/images/overlay" "$BASE/debian" "$S/images"; do unmount "$dir"; done
  rm -rf --one-file-system "$S"
}

case ${1:-} in
  packages | tools | base | build | up | load | down | _enter | _init) "cmd_$1" "${@:2}" ;;
  exec) in_net "${@:2}" ;;
  _schedulable) node_schedulable ;;
  *) die "usage: packages | tools | base | build TAG ARGS... | up | load TAG | exec CMD... | down" ;;
esac
