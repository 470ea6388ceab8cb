import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { midwatch } from '../../support/cli.js';
import { fix, runSql } from '../../support/pipelines.js';
import { tempDir } from '../../support/repo.js';
import { brokenParcels, FIXED } from './parcels.js';

const notes = (text: string) =>
  Object.fromEntries(
    Array.from({ length: 1000 }, (_, at) => [
      `notes/on-the-weight-of-parcel-${at}.md`,
      `${text} ${at % 450}\n`,
    ]),
  );

/** A git on the PATH that counts its calls. */
function countedGit() {
  const real = execFileSync('sh', ['-c', 'command -v git'], { encoding: 'utf8' }).trim();
  const log = join(tempDir({ calls: '' }), 'calls');
  const bin = tempDir({ git: `#!/bin/sh\nprintf . >> '${log}'\nexec '${real}' "$@"\n` });
  chmodSync(join(bin, 'git'), 0o755);
  return { env: { PATH: bin + delimiter + process.env.PATH }, calls: () => readFileSync(log).length };
}

test('a typo in a commit of 1,000 files is fixed, and checked, with few git calls', async () => {
  const pipeline = await brokenParcels(notes('Heavy'));
  await runSql(pipeline.warehouse, FIXED);
  const good = pipeline.commit({ 'parcels.sql': FIXED });
  pipeline.commit({ ...notes('Light'), 'parcels.sql': FIXED.replace('select', 'selct') }, 'Reword the notes');
  const { env, calls } = countedGit();

  const { run } = await fix(pipeline, [], { env });
  expect(run.outcome, run.root_cause).toBe('pull_request');
  expect(pipeline.git('diff', '--name-only', 'main', run.branch ?? '')).toBe('parcels.sql');
  expect(run.pull_request_body?.length).toBeLessThan(10_000);

  const checked = await midwatch(
    ['check', ...pipeline.args, '--base', good, '--head', run.branch ?? '', '--markdown'],
    { env },
  );
  expect(checked.code, checked.stderr).toBe(0);
  expect(checked.stdout.length).toBeLessThan(10_000);
  expect(calls()).toBeGreaterThan(0);
  expect(calls()).toBeLessThan(300);
});
