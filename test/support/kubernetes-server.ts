import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { V1Job } from '@kubernetes/client-node';
import { onTestFinished } from 'vitest';
import { tempDir } from './repo.js';

/** An API server that stores Jobs and never makes a pod, on loopback, until the test ends. */
export async function startKubernetes() {
  const jobs = new Map<string, V1Job>();
  /** Every Job that it has made, deleted or not. */
  const created: string[] = [];

  function answer(method: string, path: string, body: string): [number, object] {
    if (/\/(pods|events)$/.test(path)) return [200, { items: [] }];
    if (method === 'POST') {
      const job = JSON.parse(body) as V1Job;
      const name = job.metadata?.name ?? '';
      if (jobs.has(name)) return [409, { message: `jobs.batch "${name}" already exists` }];
      jobs.set(name, job);
      created.push(name);
      return [201, job];
    }
    const name = path.split('/').at(-1) ?? '';
    const job = jobs.get(name);
    if (!job) return [404, { message: `jobs.batch "${name}" not found` }];
    if (method === 'GET') return [200, job];
    jobs.delete(name);
    return [200, { status: 'Success' }];
  }

  const server = createServer((request, response) => {
    void text(request).then((body) => {
      const [status, reply] = answer(request.method ?? '', request.url?.split('?')[0] ?? '', body);
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(reply));
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, jobs, created };
}

/** The path of a kubeconfig that knows only this server. */
export function kubeconfigFor(server: string): string {
  const config = {
    'current-context': 'test',
    clusters: [{ name: 'test', cluster: { server, 'insecure-skip-tls-verify': true } }],
    users: [{ name: 'test', user: { token: 'a-token' } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
  };
  return join(tempDir({ config: JSON.stringify(config) }), 'config');
}
