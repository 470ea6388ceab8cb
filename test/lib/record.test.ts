import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeAll, expect, it } from 'vitest';
import {
  appendEvent,
  buildProofRecord,
  canonicalJson,
  hashCanonicalJson,
  type ProofRecord,
} from '../../lib/contracts/record/record.js';
import { findAlterations } from '../../lib/contracts/record/verify.js';
import { midwatch } from '../support/cli.js';
import { fix, sqlPipeline } from '../support/pipelines.js';
import { tempDir } from '../support/repo.js';

const sales = (price: string) => ({
  'sales.sql': `create or replace table sales as select id, town, ${price} as price from raw.sales`,
});
const LOAD =
  "create table raw.sales as select n as id, ['Zzyzx', 'Quux', 'Ulm'][n % 3 + 1] as town, 7919 + n as price from range(90) as t (n)";
const file = join(tempDir(), 'proof.json');
let dir: string;
let record: ProofRecord;
beforeAll(async () => {
  const pipeline = await sqlPipeline(sales('price'), LOAD);
  dir = pipeline.dir;
  const base = pipeline.git('rev-parse', 'HEAD');
  pipeline.commit(sales("price - (town = 'Zzyzx')::int"));
  const { stdout } = await midwatch([
    'check',
    dir,
    '--base',
    base,
    '--warehouse',
    pipeline.warehouse,
    '--proof',
    file,
  ]);
  expect(stdout).toContain('town = Zzyzx');
  record = JSON.parse(readFileSync(file, 'utf8'));
});

type Path = (string | number)[];
function listPaths(value: unknown, path: Path = []): Path[] {
  const inner = typeof value === 'object' && value !== null ? Object.entries(value) : [];
  return inner.flatMap(([key, each]) => [[...path, key], ...listPaths(each, [...path, key])]);
}
function altered(path: Path, change: (holder: Record<string, unknown>, key: string) => void) {
  const copy = structuredClone(record);
  change(
    path
      .slice(0, -1)
      .reduce((holder, key) => holder[key] as Record<string, unknown>, copy as Record<string, unknown>),
    String(path.at(-1)),
  );
  return JSON.parse(JSON.stringify(copy));
}

it('is canonical, holds no value of a row, and verifies against its digest and its commits', async () => {
  const text = readFileSync(file, 'utf8');
  expect(text).toBe(canonicalJson(record));
  expect(text).not.toMatch(/Zzyzx|716715/);
  const verified = await midwatch(['verify', file, '--digest', record.digest, '--repo', dir, '--json']);
  expect(verified.json()).toMatchObject({ is_intact: true, verdict: 'needs_human' });
  expect(canonicalJson({ '\u20ac': 1e21, a: [1.0, -0], '\r': '\u000f' })).toBe(
    '{"\\r":"\\u000f","a":[1,0],"€":1e+21}',
  );
});

it('catches any other value in each field in turn, its removal, and an addition beside it', () => {
  const paths = listPaths(record);
  expect(paths.length).toBeGreaterThan(200);
  const values = fc.oneof(
    fc.jsonValue({ maxDepth: 1 }),
    fc.constantFrom('pass', 'block', record.digest, true, false),
  );
  for (const [at, path] of paths.entries()) {
    const variants = [
      ...fc
        .sample(values, { seed: at, numRuns: 3 })
        .map((value) => altered(path, (holder, key) => (holder[key] = value))),
      altered(path, (holder, key) =>
        Array.isArray(holder) ? holder.splice(Number(key), 1) : delete holder[key],
      ),
      altered(path, (holder, key) =>
        Array.isArray(holder) ? holder.push(holder[Number(key)]) : (holder.extra = 1),
      ),
    ].filter((variant) => canonicalJson(variant) !== canonicalJson(record));
    // An altered digest shows in its own part, and in the chain.
    const named = new RegExp(path[0] === 'digests' ? 'digest' : path.length === 1 ? '.' : String(path[0]));
    for (const variant of variants) expect(findAlterations(variant).join(' '), path.join('.')).toMatch(named);
  }
});

it('catches a forger who recomputes every digest, by the verdict or else by the digest on the status', async () => {
  const resealed = (change: Partial<ProofRecord>) => {
    const parts = { ...record, ...change };
    const digests = {
      ...record.digests,
      verdict: hashCanonicalJson(parts.verdict),
      policy: hashCanonicalJson(parts.policy),
    };
    return record.events.reduce(appendEvent, {
      ...parts,
      digests,
      events: [],
      digest: hashCanonicalJson(digests),
    });
  };
  const forged = join(tempDir(), 'forged.json');
  const verify = (text: string, ...args: string[]) => (
    writeFileSync(forged, text),
    midwatch(['verify', forged, ...args])
  );
  expect(await verify(JSON.stringify(resealed({ verdict: 'pass' })))).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('give needs_human'),
  });
  const lax = JSON.stringify(resealed({ verdict: 'pass', policy: [] }));
  expect(await verify(lax, '--digest', record.digest)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('no event matches --digest'),
  });
  expect((await verify(canonicalJson(record).replace('{', '{"verdict":"pass",'))).stdout).toContain(
    'duplicate key',
  );
  expect((await verify(`\uFEFF${JSON.stringify(record, null, 2).replaceAll('\n', '\r\n')}`)).code).toBe(0);
});

it('gives block for a change that was rejected unmeasured, and no verdict for a run that proved nothing', () => {
  const judged = { subject: record.subject, commits: record.commits, patch: record.patch };
  const findings = [{ rule: 'build-fails', verdict: 'block' as const, message: 'It fails.' }];
  const proof = {
    verdict: 'block' as const,
    findings,
    unchecked: [],
    baseline: 'none',
    steps: [],
    tables: [],
    rollback: [],
  };
  for (const each of [
    buildProofRecord({ ...judged, proof }, { type: 'started', at: '' }),
    buildProofRecord(judged, { type: 'started', at: '' }),
  ])
    expect(findAlterations(JSON.parse(canonicalJson(each)))).toEqual([]);
});

it('says that --repo checked nothing when the record has no head commit', async () => {
  const judged = {
    subject: record.subject,
    commits: { base: record.commits.base, head: null },
    patch: { sha256: null },
  };
  const cwd = tempDir({ 'run.json': canonicalJson(buildProofRecord(judged, { type: 'started', at: '' })) });
  const verify = (...flags: string[]) => midwatch(['verify', 'run.json', '--repo', '.', ...flags], { cwd });
  expect((await verify()).stdout).toContain('Nothing was compared with --repo');
  expect((await verify('--json')).json()).toMatchObject({ is_intact: true, unchecked: [expect.any(String)] });
});

it("gives a run a record that holds its pull request's digest, and how it ended", async () => {
  const pipeline = await sqlPipeline(sales('price'), LOAD, 'alter table raw.sales rename price to cost');
  const { run, home } = await fix(pipeline);
  const saved = join(tempDir(), 'run.json');
  writeFileSync(saved, (await midwatch(['runs', 'proof', run.run_id], { home })).stdout);
  const digest = /Proof digest: `(\w+)`/.exec(run.pull_request_body ?? '')?.[1] ?? '';
  const verified = await midwatch(['verify', saved, '--digest', digest, '--repo', pipeline.dir]);
  expect(verified).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/Verdict: pass.*later events: ended/s),
  });
  expect((await midwatch(['verify', saved, '--digest', digest.slice(0, 12)])).code).toBe(2);
  expect(JSON.parse(readFileSync(saved, 'utf8')).events).toMatchObject([
    { type: 'started' },
    { type: 'ended' },
  ]);
});
