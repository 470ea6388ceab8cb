import { chmodSync, copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, vi } from 'vitest';
import type { Example } from '../../cli/demo/example.js';
import { packageRoot } from '../../lib/util/paths.js';
import { type Gitea, startGitea } from '../support/gitea.js';
import { messagesServer, type Script } from '../support/messages-server.js';
import { brokenExample, type RunDocument } from '../support/pipelines.js';
import { tempDir } from '../support/repo.js';
import { CHANNEL, startSlack } from '../support/slack-server.js';
import { startSmtp } from '../support/smtp-server.js';
import { HOST, IMAGES, type Namespace, restrictedNamespace } from './kube.js';

export const CHART = join(packageRoot, 'helm');
const TOKEN = 'a-token-for-the-tests';

export interface Plan {
  /** By default, the SQL folder with a renamed column, which a playbook fixes. */
  example?: Partial<Pick<Example, 'warehouse'>> & { git: (...args: string[]) => unknown };
  /** Without it there is no model key. */
  script?: Script;
  /** More keys for the pipeline `bikes-*`, and for its "kubernetes". */
  pipeline?: object;
  kubernetes?: object;
  workflow?: object;
  /** Laid over the chart's values. */
  values?: object;
  secrets?: Record<string, Record<string, string>>;
}

/** Starts a Gitea for this file, and returns what installs the chart for one test. */
export function releases() {
  let gitea: Gitea;
  let readToken: string;
  beforeAll(async () => {
    gitea = await startGitea({ host: HOST });
    readToken = await gitea.readToken();
  });
  afterAll(() => gitea.stop());
  return (plan: Plan = {}) => install(gitea, readToken, plan);
}

async function install(gitea: Gitea, readToken: string, plan: Plan) {
  const namespace = await restrictedNamespace();
  const example = plan.example ?? (await brokenExample('sql', 'rename-fare'));
  const { github, pushUrl } = await gitea.createRepo(namespace.name);
  await example.git('push', pushUrl, 'main');
  const [slack, smtp] = [await startSlack({ host: HOST }), await startSmtp({ host: HOST })];
  const model = plan.script && (await messagesServer(plan.script, { host: HOST }));
  onTestFinished(() => model?.close());

  const secrets = {
    dispatcher: { MIDWATCH_TOKEN: TOKEN, ...slack.env, ...smtp.env },
    checkout: { GITHUB_READ_TOKEN: readToken },
    repair: model ? { ANTHROPIC_API_KEY: model.key, ANTHROPIC_BASE_URL: model.url } : {},
    publish: { GITHUB_TOKEN: gitea.token },
    ...plan.secrets,
  };
  await namespace.create(
    ...Object.entries(secrets).map(([name, stringData]) => ({
      kind: 'Secret',
      metadata: { name },
      stringData,
    })),
  );

  const pipeline = {
    id: 'bikes-*',
    repo: github.git_url,
    branch: 'main',
    warehouse: '/warehouse/warehouse.duckdb',
    kubernetes: { warehouse_claim: 'warehouse', ...plan.kubernetes },
    ...plan.pipeline,
  };
  const notifications = { slack: `#${CHANNEL.name}`, email: ['team@example.com'] };
  // Small requests, so that several tests fit on two cores.
  const resources = { requests: { cpu: '10m', memory: '128Mi' }, limits: { cpu: '2', memory: '2Gi' } };
  const values = {
    images: IMAGES,
    secrets: { dispatcher: 'dispatcher', checkout: 'checkout', repair: 'repair', publish: 'publish' },
    config: { github_api_url: github.api_url, pipelines: [pipeline] },
    workflows: { 'fix-broken-pipeline': { notifications, ...plan.workflow } },
    // It would start a run in whichever test was under way at its minute.
    schedules: { scan: null },
    dispatcher: { resources },
    jobs: { resources },
    networkPolicy: { jobEgress: [{ to: [{ ipBlock: { cidr: `${HOST}/32` } }] }] },
  };
  const valuesFile = join(tempDir({ 'values.json': JSON.stringify(values) }), 'values.json');
  async function upgrade(more: object = {}) {
    await namespace.helm(['upgrade', '--install', 'midwatch', CHART, '-f', valuesFile, '-f', '-'], more);
    await namespace.kubectl('rollout', 'status', 'deployment/midwatch', '--timeout=120s');
  }
  await namespace.provision('midwatch');
  await Promise.all([upgrade(plan.values), example.warehouse && loadWarehouse(namespace, example.warehouse)]);

  async function pulls(): Promise<string[]> {
    const path = `/repos/${github.owner}/${github.repo}/pulls?state=all`;
    return (await gitea.api<{ head: { ref: string } }[]>('GET', path)).map(({ head }) => head.ref);
  }
  return { ...namespace, ...clientOf(namespace), upgrade, pulls, secrets, slack, smtp, model };
}

function clientOf(namespace: Namespace) {
  async function call<T>(path: string, body?: object): Promise<T> {
    const headers = { authorization: `Bearer ${TOKEN}` };
    const init = body ? { method: 'POST', headers, body: JSON.stringify(body) } : { headers };
    const response = await vi.waitFor(() => namespace.fetch(path, init), { timeout: 60_000, interval: 500 });
    if (!response.ok) throw new Error(`${path}: ${response.status} ${await response.text()}`);
    return (await response.json()) as T;
  }
  const get = (id: string) => call<RunDocument>(`/v1/runs/${id}`);
  return {
    post: async (params: object = { pipeline_id: 'bikes-1' }) =>
      (await call<{ run_id: string }>('/v1/workflows/fix-broken-pipeline/runs', params)).run_id,
    runs: async () => (await call<{ runs: RunDocument[] }>('/v1/runs')).runs,
    async ended(id: string): Promise<RunDocument> {
      await expect.poll(async () => (await get(id)).outcome).not.toBeNull();
      return get(id);
    },
  };
}

async function loadWarehouse(namespace: Namespace, file: string): Promise<void> {
  const folder = await namespace.provision('warehouse');
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  await namespace.create({ kind: 'PersistentVolumeClaim', metadata: { name: 'warehouse' }, spec });
  if (!folder) return loadThroughPod(namespace, file);
  const copy = join(folder, 'warehouse.duckdb');
  copyFileSync(file, copy);
  chmodSync(copy, 0o644);
}

/** Slower, but it works on any cluster. */
async function loadThroughPod({ create, kubectl }: Namespace, file: string): Promise<void> {
  const container = {
    name: 'loader',
    image: IMAGES.dispatcher,
    imagePullPolicy: IMAGES.pullPolicy,
    command: ['sleep', '600'],
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    volumeMounts: [{ name: 'warehouse', mountPath: '/warehouse' }],
  };
  const pod = {
    terminationGracePeriodSeconds: 1,
    securityContext: { runAsNonRoot: true, fsGroup: 1000, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [container],
    volumes: [{ name: 'warehouse', persistentVolumeClaim: { claimName: 'warehouse' } }],
  };
  await create({ kind: 'Pod', metadata: { name: 'loader' }, spec: pod });
  await kubectl('wait', 'pod/loader', '--for=condition=Ready', '--timeout=120s');
  await kubectl('cp', file, 'loader:/warehouse/warehouse.duckdb');
  await kubectl('delete', 'pod/loader', '--wait=false');
}
