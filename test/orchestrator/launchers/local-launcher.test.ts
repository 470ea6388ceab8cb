import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { packageRoot } from '../../../lib/util/paths.js';
import { Dispatcher } from '../../../orchestrator/dispatch/dispatcher.js';
import { LocalLauncher } from '../../../orchestrator/launchers/local/local-launcher.js';
import type { RunRequest } from '../../../orchestrator/store/run.js';
import { isAlive } from '../../support/processes.js';
import { tempDir } from '../../support/repo.js';
import { DIAGNOSIS, REQUEST, tempStore } from '../../support/runs.js';

const built = (file: string) => pathToFileURL(join(packageRoot, 'dist', 'agent-image', file)).href;

/** Runs `body` as every stage, in real processes that speak the real protocol. */
async function launch(body: string, request: Partial<RunRequest> = {}) {
  const program = `
    import { spawn } from 'node:child_process';
    import { ipcChannel } from '${built('stages/ipc-channel.js')}';
    import { runStage } from '${built('stages/run-stage.js')}';
    const stage = process.argv[2];
    const run = async (job) => {
      const say = (data) => job.report({ type: 'progress', message: JSON.stringify(data) });
      const finish = () => job.report({ type: 'finished', report: { ...${JSON.stringify(DIAGNOSIS)}, outcome: 'retry' } });
      ${body}
    };
    process.exit(await runStage(await ipcChannel(), { [stage]: async () => run }));`;
  const file = join(tempDir({ 'stage.mjs': program }), 'stage.mjs');
  const scratch = tempDir();
  const said: unknown[] = [];
  const dispatcher = new Dispatcher({
    store: await tempStore(),
    launcher: (listener) => new LocalLauncher(listener, scratch, file),
    onEvent: (event) => event.type === 'progress' && said.push(JSON.parse(event.message)),
  });
  const id = await dispatcher.submit({ ...REQUEST, ...request });
  const report = dispatcher.runToEnd(id).then((run) => run.report);
  const cancel = () => dispatcher.cancel(id, 'the test');
  onTestFinished(async () => {
    await cancel();
    await report;
  });
  return { said, scratch, report, cancel };
}

afterEach(() => void vi.unstubAllEnvs());

test.each([
  [true, ['GITHUB_TOKEN']],
  [false, []],
])('each stage holds only its own secrets (publish: %s)', async (publish, forPublish) => {
  const names = ['ANTHROPIC_API_KEY', 'DB_PASSWORD', 'GITHUB_TOKEN', 'SLACK_BOT_TOKEN', 'UNLISTED'];
  for (const name of names) vi.stubEnv(name, `value of ${name}`);
  const { said, report } = await launch(
    `await say(${JSON.stringify(names)}.filter((name) => name in process.env));`,
    {
      publish,
      pipeline: { ...REQUEST.pipeline, variables: ['DB_PASSWORD', 'GITHUB_TOKEN'] },
    },
  );
  expect((await report).root_cause).toBe('The last stage ended without a report.');
  expect(said).toEqual([['DB_PASSWORD'], ['ANTHROPIC_API_KEY', 'DB_PASSWORD'], forPublish]);
});

test('no stage runs after one has ended the run, and its children die with it', async () => {
  const { said, report, scratch } = await launch(`await say(spawn('sleep', ['60']).pid); await finish();`);
  expect((await report).outcome).toBe('retry');
  expect(said).toHaveLength(1);
  await expect.poll(() => isAlive(Number(said[0]))).toBe(false);
  expect(readdirSync(scratch)).toEqual([]);
});

test('cancelling kills a stage and a child that both ignore SIGTERM', async () => {
  const { said, report, scratch, cancel } = await launch(`
    await say([process.pid, spawn('sh', ['-c', 'trap "" TERM; sleep 60']).pid]);
    await new Promise(() => {});`);
  await expect.poll(() => said, { timeout: 30_000 }).toHaveLength(1);
  await cancel();
  expect((await report).stopped?.reason).toBe('cancel');
  await expect.poll(() => (said[0] as number[]).filter(isAlive)).toEqual([]);
  expect(readdirSync(scratch)).toEqual([]);
});

test('the deadline holds against a stage that blocks its event loop', async () => {
  const block = 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60_000);';
  expect((await (await launch(block, { timeout_minutes: 0.02 })).report).outcome).toBe('capped');
});

test.each([
  [`throw new Error('bad ' + process.env.DB_PASSWORD);`, 'The checkout stage failed: bad [redacted]'],
  [`console.error(process.env.DB_PASSWORD); process.exit(3);`, 'exited with code 3.\n[redacted]'],
  [`process.kill(process.pid, 'SIGKILL');`, 'perhaps for lack of memory'],
  [`await job.report({ type: 'spend', turns: -1, cost_usd: 0 });`, 'an invalid event.turns'],
])('a stage that does `%s` fails the run, and says how', async (body, message) => {
  vi.stubEnv('DB_PASSWORD', 'hunter2-hunter2');
  const { report } = await launch(body, { pipeline: { ...REQUEST.pipeline, variables: ['DB_PASSWORD'] } });
  expect(await report).toMatchObject({ outcome: 'failed', root_cause: expect.stringContaining(message) });
});
