// `midwatch serve` on one checkout, for fix.mjs.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { cli, keyless } from './measure.mjs';

const TOKEN = 'a-token-for-the-benchmark';
const POLL_MS = 100;

export async function serve({ dir, warehouse }) {
  const pipelines = [{ id: 'nightly', repo: dir, warehouse }];
  writeFileSync('served.json', JSON.stringify({ version: 1, pipelines }));
  const server = spawn(process.execPath, [cli, 'serve', '--config', 'served.json', '--port', '0'], {
    env: keyless({ MIDWATCH_TOKEN: TOKEN }),
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  process.on('exit', () => server.kill());
  const url = await new Promise((resolve, reject) => {
    server.on('exit', () => reject(new Error('midwatch serve did not start.')));
    createInterface({ input: server.stdout }).on('line', (line) => {
      const { url: address } = JSON.parse(line);
      if (address) resolve(address);
    });
  });

  async function call(path, post) {
    // The other work blocks this process for longer than the server keeps a connection.
    const headers = { authorization: `Bearer ${TOKEN}`, connection: 'close' };
    const response = await fetch(url + path, { headers, ...post });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return response.json();
  }

  return {
    /** From posting dbt's result to the run's end. */
    repair: async () => {
      const results = JSON.parse(readFileSync(join(dir, 'target/run_results.json'), 'utf8'));
      // With its invocation's id, it would count as a second delivery.
      const post = { method: 'POST', body: JSON.stringify({ ...results, metadata: {} }) };
      const { run_ids } = await call('/v1/triggers/dbt?pipeline_id=nightly', post);
      assert.equal(run_ids.length, 1);
      let run;
      while (!(run = await call(`/v1/runs/${run_ids[0]}`)).outcome) await sleep(POLL_MS);
      assert.equal(run.verdict, 'pass', run.root_cause);
      // Otherwise the next failure would join this incident.
      const body = JSON.stringify({ pipeline_id: 'nightly', status: 'succeeded' });
      await call('/v1/workflows/fix-broken-pipeline/runs', { method: 'POST', body });
    },
    stop: () => server.kill(),
  };
}
