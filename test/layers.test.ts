import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { expect, it } from 'vitest';

/** Runs the linter's check on a tree in which `file` imports `target`. */
function lint(file, target, statement = (path) => `import { a } from '${path}';`) {
  const root = mkdtempSync(join(process.env.TEST_TEMP_ROOT, 'layers-'));
  for (const folder of ['lib', 'orchestrator', 'agent-image', 'cli', dirname(file)])
    mkdirSync(join(root, folder), { recursive: true });
  writeFileSync(join(root, `${file}.ts`), statement(`./${posix.relative(dirname(file), target)}.js`));
  const script = join(import.meta.dirname, '../scripts/check-layers.mjs');
  return spawnSync(process.execPath, [script, root], { encoding: 'utf8' });
}

it.each([
  ['orchestrator/scans/a', 'orchestrator/dispatch/b'],
  ['agent-image/warehouses/registry', 'agent-image/warehouses/duckdb/driver'],
  ['agent-image/warehouses/snowflake/a', 'lib/warehouses/snowflake/names'],
  ['cli/a', 'agent-image/stages/b'],
  ['cli/drill/warehouses/postgres/a', 'lib/warehouses/postgres/server'],
])('lets %s import %s', (file, target) => {
  expect(lint(file, target)).toMatchObject({ status: 0, stderr: '' });
});

it.each([
  ['orchestrator/dispatch/a', 'orchestrator/scans/b', 'dispatch comes before scans'],
  ['orchestrator/store/a', 'agent-image/repo/b', 'orchestrator may not import agent-image'],
  ['lib/util/a', 'cli/b', 'lib may not import cli'],
  ['agent-image/stages/a', 'agent-image/warehouses/duckdb/b', 'only warehouses/registry.ts'],
  ['agent-image/warehouses/duckdb/a', 'lib/warehouses/snowflake/b', 'only warehouses/registry.ts'],

  ['cli/drill/oracle/a', 'cli/drill/warehouses/postgres/b', 'only warehouses/registry.ts'],
  ['cli/drill/oracle/a', 'agent-image/proof/diff/b', 'a drill grades proof'],
  ['agent-image/unlisted/a', 'agent-image/repo/b', 'unlisted has no place in the order'],
])('does not let %s import %s', (file, target, problem) => {
  expect(lint(file, target)).toMatchObject({ status: 1, stderr: expect.stringContaining(problem) });
});

it.each(["await import('PATH');", "import type { A } from 'PATH';", "export * from 'PATH';"])(
  'sees %s',
  (statement) => {
    const written = (path) => statement.replace('PATH', path);
    expect(lint('agent-image/sql/a', 'agent-image/proof/b', written).status).toBe(1);
  },
);
