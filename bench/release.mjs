// The chart on the test cluster, for job.mjs. Both its requests are plain HTTP calls from this process.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { BatchV1Api, CoreV1Api, KubeConfig } from '@kubernetes/client-node';
import { root, run } from './measure.mjs';

export const AGENT_IMAGE = 'localhost/midwatch-agent:test';
const TOKEN = 'a-token-for-the-benchmark';
const SECRETS = {
  dispatcher: { MIDWATCH_TOKEN: TOKEN },
  checkout: { GITHUB_READ_TOKEN: 'not-a-read-token' },
  repair: { ANTHROPIC_API_KEY: 'not-a-model-key' },
  publish: { GITHUB_TOKEN: 'not-a-write-token' },
};

/** As docs/kubernetes.md does it: every stage has its Secret, and the pipeline its warehouse. */
export async function install(forgeUrl, jobEnv) {
  const { TEST_CLUSTER_KUBECONFIG: KUBECONFIG } = process.env;
  const kubeconfig = new KubeConfig();
  kubeconfig.loadFromFile(KUBECONFIG);
  const [core, batch] = [kubeconfig.makeApiClient(CoreV1Api), kubeconfig.makeApiClient(BatchV1Api)];
  const namespace = `midwatch-bench-${randomUUID().slice(0, 8)}`;
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await core.createNamespace({ body: { metadata: { name: namespace, labels } } });
  for (const [name, stringData] of Object.entries(SECRETS))
    await core.createNamespacedSecret({ namespace, body: { metadata: { name }, stringData } });
  await claimWarehouse(core, namespace);

  const pipeline = {
    id: 'etl-*',
    repo: `${forgeUrl}/acme/etl.git`,
    branch: 'main',
    warehouse: '/warehouse/etl.duckdb',
    kubernetes: { warehouse_claim: 'warehouse' },
  };
  const values = {
    images: { dispatcher: 'localhost/midwatch-dispatcher:test', agent: AGENT_IMAGE, pullPolicy: 'Never' },
    secrets: Object.fromEntries(Object.keys(SECRETS).map((name) => [name, name])),
    config: { github_api_url: `${forgeUrl}/api/v1`, pipelines: [pipeline] },
    schedules: { scan: null },
    persistence: { enabled: false },
    jobs: { env: jobEnv },
  };
  writeFileSync('values.json', JSON.stringify(values));
  const args = ['install', 'midwatch', join(root, 'helm'), '-n', namespace, '-f', 'values.json', '--wait'];
  run('helm', args, { env: { KUBECONFIG } });
  const { spec } = await core.readNamespacedService({ namespace, name: 'midwatch' });

  return {
    createJob: (body) => batch.createNamespacedJob({ namespace, body }),
    async trigger(pipeline_id) {
      const response = await fetch(`http://${spec.clusterIP}:8080/v1/workflows/fix-broken-pipeline/runs`, {
        method: 'POST',
        headers: { authorization: `Bearer ${TOKEN}` },
        body: JSON.stringify({ pipeline_id }),
      });
      assert.equal(response.status, 202, await response.text());
    },
    /** Waits until the pods of earlier Jobs are gone. */
    async idle() {
      const pods = { namespace, labelSelector: 'batch.kubernetes.io/job-name' };
      while ((await core.listNamespacedPod(pods)).items.length > 0) await sleep(250);
    },
  };
}

async function claimWarehouse(core, namespace) {
  mkdirSync('warehouse');
  const [accessModes, size] = [['ReadWriteOnce'], { storage: '1Gi' }];
  const onAnyNode = { key: 'kubernetes.io/hostname', operator: 'Exists' };
  const volume = {
    accessModes,
    capacity: size,
    claimRef: { namespace, name: 'warehouse' },
    local: { path: resolve('warehouse') },
    nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [onAnyNode] }] } },
  };
  await core.createPersistentVolume({ body: { metadata: { name: namespace }, spec: volume } });
  const claim = { metadata: { name: 'warehouse' }, spec: { accessModes, resources: { requests: size } } };
  await core.createNamespacedPersistentVolumeClaim({ namespace, body: claim });
}
