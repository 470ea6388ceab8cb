# shellcheck shell=bash
# Part of cluster.sh: the certificates and settings of the cluster's components.

# One throwaway CA, one serving certificate and one admin certificate, shared by all components.
write_config() {
  cd "$S"
  local key=(-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
  local leaf=(-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE)
  {
    openssl req "${key[@]}" -subj /CN=test-ca -keyout ca.key -out ca.crt
    openssl req "${key[@]}" "${leaf[@]}" -subj /O=system:masters/CN=admin -keyout admin.key -out admin.crt
    openssl req "${key[@]}" "${leaf[@]}" -subj /CN=server -keyout server.key -out server.crt \
      -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:$API_VIP,DNS:kubernetes.default.svc"
    openssl genrsa -out sa.key 2048
  } 2>log/openssl.log

  cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://$NODE_IP:6443", certificate-authority: $S/ca.crt}}]
users: [{name: admin, user: {client-certificate: $S/admin.crt, client-key: $S/admin.key}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
END
  chmod 600 kubeconfig

  cat >containerd.toml <<END
version = 2
root = "$S/images/containerd"
[grpc]
  address = "$S/containerd.sock"
[plugins."io.containerd.internal.v1.opt"]
  path = "$S/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:dev"
  restrict_oom_score_adj = true # without CAP_SYS_RESOURCE a negative score is refused
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "$S/cni"
END

  cat >cni/10-bridge.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "$POD_CIDR", "gateway": "$NODE_IP"}]]}}]}
END

  # Cluster names only: nothing is forwarded.
  cat >Corefile <<END
.:53 {
  bind $NODE_IP
  kubernetes cluster.local {
    kubeconfig $S/kubeconfig test
  }
}
END

  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $NODE_IP
containerRuntimeEndpoint: unix://$S/containerd.sock
tlsCertFile: $S/server.crt
tlsPrivateKeyFile: $S/server.key
authentication: {x509: {clientCAFile: $S/ca.crt}}
volumePluginDir: $S/volume-plugins
cgroupDriver: cgroupfs
oomScoreAdj: 0
protectKernelDefaults: true # fail rather than write machine-wide sysctls
resolvConf: ""
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
# The images cannot be pulled again, so a nearly full disk must not evict or collect them.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
}
