// What the person on call sees on a phone. Both tabs are opened once, and never reloaded.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FAILURE, followed, MINUTE, OPENED, sha } from '../../../support/followed.js';
import { deployment } from '../../../support/service.js';
import { readText, useChromium } from './browser.js';
import { fullDiff, fullReport, paste, serveDeployment } from './site.js';

const PHONE = { width: 390, height: 844 };
const PATIENCE = { timeout: 20_000 };
const tab = useChromium(PHONE);

async function watch(url: string, id: string) {
  const [run, home] = [await tab(url), await tab(url)];
  await run.goto(`${url}/runs/${id}`);
  await home.goto(url);
  /** Waits for both tabs. With TEST_SCREENSHOTS set to a folder, it saves them there. */
  async function see(step: string, onRun: RegExp, onHome: RegExp): Promise<string> {
    await expect.poll(() => readText(run, '#verdict'), PATIENCE).toMatch(onRun);
    await expect.poll(() => readText(home, 'main'), PATIENCE).toMatch(onHome);
    for (const [name, page] of Object.entries({ run, home })) {
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(PHONE.width);
      const folder = process.env.TEST_SCREENSHOTS;
      if (folder) await page.screenshot({ path: join(folder, `${step}-${name}.png`) });
    }
    return readText(run, '#verdict');
  }
  return { run, see, commands: () => run.locator('#verdict .command').allInnerTexts() };
}

test('an incident, from its alert to resolved', async () => {
  const service = await deployment('SQLite');
  const { send, report, tick, clock } = service;
  const id = await send(FAILURE);
  const { see } = await watch(await serveDeployment(service), id);
  await see('incident-1-running', /Running[^]*1 alert/, /Nothing needs a person[^]*Running/);

  clock.now += 4 * MINUTE;
  await send(FAILURE);
  const local = { ...fullReport(), symptom: OPENED.symptom, pull_request_url: undefined };
  await report(id, { type: 'finished', report: local, diff: { text: fullDiff(), is_truncated: false } });
  await tick();
  await see(
    'incident-2-review',
    /Ready for review[^]*Review the local branch midwatch\/run1[^]*No owner is set/,
    /^Needs a person\s+Pull requests to review \(1\)[^]*4 min old · 2 alerts · No owner is set\s*$/,
  );

  clock.now += 30 * MINUTE;
  await send({ status: 'succeeded' });
  const box = await see('incident-3-resolved', /Resolved at 2030-01-01 01:34 UTC/, /No incident is open/);
  expect(box).not.toMatch(/Next:|Review/);
});

test('a chain that an approver rejects with the command on its page', async () => {
  const files = { 'workflows/diagnose-then-fix.json': JSON.stringify({ owner: 'ada@example.com' }) };
  const service = await deployment('SQLite', {}, 1, files);
  const { send, finish, chains, clock } = service;
  const failure = { ...FAILURE, workflow: 'diagnose-then-fix' };
  const id = await send(failure);
  await finish(id, { next_step: 'Read amount from total.' });
  await chains.advance();
  const { see, commands } = await watch(await serveDeployment(service), id);
  await see(
    'chain-1-waiting',
    /Awaits approval/,
    /^Needs a person\s+Waiting approvals \(1\)[^]*Owner: ada@example.com\s*$/,
  );

  clock.now += 10 * MINUTE;
  expect(await paste((await commands())[1] ?? '')).toBe('Rejected.\n');
  const box = await see(
    'chain-2-rejected',
    /Rejected by ada@example.com at 2030-01-01 01:10 UTC/,
    /Nothing needs a person/,
  );
  expect(box).not.toMatch(/Next:|midwatch approve/);

  clock.now += 10 * MINUTE;
  await send(failure);
  await see(
    'chain-3-fails-again',
    /has failed again since/,
    /Open incidents \(1\)[^]*failed again[^]*2 alerts/,
  );
});

test('a bad merge, and its revert by the command on its page', async () => {
  const service = await followed('SQLite', {}, { overrides: { publish: true, runsInCluster: true } });
  const { id, github, wait, send, tick, job, end, store } = service;
  const { run, see, commands } = await watch(await serveDeployment(service), id);
  await see('merge-1-review', /Review the pull request/, /Pull requests to review \(1\)/);

  github.end(true);
  await wait();
  const box = await see('merge-2-merged', /Merged by ada at 2030-01-01 01:01 UTC/, /Nothing needs a person/);
  expect(box).not.toMatch(/Next:|midwatch revert/);
  expect(await readText(run, '#rollback li')).toMatch(/^Revert the commit[^]*midwatch revert/);

  await send({
    failures: [{ node: 'revenue', error: 'Division by zero' }],
    invocation: { commit: sha('f') },
  });
  await end({ outcome: 'nothing_to_do' });
  await wait(5);
  await see(
    'merge-3-worse',
    /production is worse[^]*newly fails: revenue\. Seen at 2030-01-01 01:02 UTC[^]*Division by zero/,
    /Worse after a merge \(1\)[^]*newly fails: revenue[^]*5 min old/,
  );

  const [revert = ''] = await commands();
  expect(await paste(revert)).toBe(await paste(revert));
  await tick();
  expect(job()).toMatchObject({ mode: 'revert', publish: true, earlier: { run_id: id } });
  await end({
    ...OPENED,
    title: 'Revert the fix',
    pull_request_url: 'https://git.example.com/acme/etl/pull/2',
  });
  await see(
    'merge-4-revert',
    /Next: Review the revert/,
    /^(?![^]*to review \()[^]*A revert is ready for review/,
  );
  const runs = await store.list({ limit: 10 });
  expect(runs.filter(({ request }) => request.mode === 'revert')).toHaveLength(1);
});
