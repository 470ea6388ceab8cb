import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { chmodSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';
import { tempDir } from '../support/repo.js';

function required(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set. See "Testing" in docs/kubernetes.md.`);
  return value;
}

/** The address at which pods reach this machine. The test's servers listen on no other. */
export const HOST = required('TEST_CLUSTER_HOST');
export const IMAGES = {
  dispatcher: 'localhost/midwatch-dispatcher:test',
  agent: 'localhost/midwatch-agent:test',
  pullPolicy: 'Never',
};
/** Set for a node that shares this machine's files and has no provisioner of volumes. */
export const LOCAL_NODE = process.env.TEST_CLUSTER_LOCAL_NODE;

// Nothing else is inherited, so neither KUBECONFIG nor HELM_KUBE* can lead to a real cluster.
const env = { PATH: process.env.PATH, HOME: tempDir(), KUBECONFIG: required('TEST_CLUSTER_KUBECONFIG') };

export async function run(program: 'kubectl' | 'helm', args: string[], input?: unknown): Promise<string> {
  const running = promisify(execFile)(program, args, { env, maxBuffer: 2 ** 26 });
  running.child.stdin?.on('error', () => {}).end(input === undefined ? undefined : JSON.stringify(input));
  return (await running).stdout;
}

export type Namespace = Awaited<ReturnType<typeof restrictedNamespace>>;

/** A new namespace that enforces `restricted`, until the test ends. */
export async function restrictedNamespace() {
  const name = `midwatch-test-${randomUUID().slice(0, 8)}`;
  const kubectl = (...args: string[]) => run('kubectl', ['--namespace', name, ...args]);
  const create = (...objects: object[]) =>
    run('kubectl', ['--namespace', name, 'create', '--filename', '-'], {
      apiVersion: 'v1',
      kind: 'List',
      items: objects.map((object) => ({ apiVersion: 'v1', ...object })),
    });
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await create({ kind: 'Namespace', metadata: { name, labels } });

  let tunnel: { child: ChildProcess; url: Promise<string> } | undefined;
  onTestFinished(async ({ task }) => {
    tunnel?.child.kill();
    if (task.result?.state === 'fail') {
      console.error(await kubectl('get', 'pods,jobs,events'));
      const logs = ['--all-containers', '--prefix', '--ignore-errors', '--tail=30'];
      console.error(await kubectl('logs', '--selector=app.kubernetes.io/name', ...logs).catch(String));
    }
    await kubectl('delete', 'namespace', name, '--wait=false');
  });

  return {
    name,
    kubectl,
    create,
    helm: (args: string[], values?: object) => run('helm', ['--namespace', name, ...args], values),

    async list<T>(kind: string, selector = 'app.kubernetes.io/component=job'): Promise<T[]> {
      return (JSON.parse(await kubectl('get', kind, '-l', selector, '-o', 'json')) as { items: T[] }).items;
    },

    /** Makes sure that a claim of this name will be bound. Returns its folder, if that is on this machine. */
    async provision(claim: string): Promise<string | undefined> {
      if (!LOCAL_NODE) return undefined;
      const path = tempDir();
      // Only a read-only mount keeps a pod from writing there.
      chmodSync(path, 0o777);
      const onNode = { key: 'kubernetes.io/hostname', operator: 'In', values: [LOCAL_NODE] };
      const spec = {
        capacity: { storage: '5Gi' },
        accessModes: ['ReadWriteOnce'],
        claimRef: { namespace: name, name: claim },
        local: { path },
        nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [onNode] }] } },
      };
      await create({ kind: 'PersistentVolume', metadata: { name: `${name}-${claim}` }, spec });
      return path;
    },

    /** A request to the dispatcher. The tunnel ends with its pod, so after a failure the next call digs anew. */
    async fetch(path: string, init: RequestInit): Promise<Response> {
      tunnel ??= forward(name);
      const { child, url } = tunnel;
      try {
        return await fetch((await url) + path, { ...init, signal: AbortSignal.timeout(15_000) });
      } catch (error) {
        child.kill();
        if (tunnel?.child === child) tunnel = undefined;
        throw error;
      }
    },
  };
}

function forward(namespace: string) {
  const args = ['--namespace', namespace, 'port-forward', 'service/midwatch', ':8080', '--address=127.0.0.1'];
  const child = spawn('kubectl', args, { env, stdio: ['ignore', 'pipe', 'ignore'] });
  const url = new Promise<string>((resolve, reject) => {
    createInterface(child.stdout).once('line', (line) => resolve(`http://${/[\d.]+:\d+/.exec(line)?.[0]}`));
    child.once('exit', () => reject(new Error('kubectl port-forward ended.')));
  });
  return { child, url };
}
