import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { pullRequestOf } from '../support/action.js';
import { type Repo, tempDir } from '../support/repo.js';
import { checkoutOf, warehouseOf } from './project.js';
import { describeSchema, expectKept, keysIn } from './promises.js';
import { current, RELEASES, ROOT } from './releases.js';

describe.each(RELEASES)('as in $version', (release) => {
  it('the MCP tools take the same arguments and give the same keys', async () => {
    const project = join(checkoutOf(release).dir, 'reports');
    const args = [join(ROOT, 'dist/cli/main.js'), 'mcp', project, '--warehouse', await warehouseOf(release)];
    const client = new Client({ name: 'test', version: '1' });
    await client.connect(
      new StdioClientTransport({ command: process.execPath, args, cwd: tempDir(), env: { HOME: tempDir() } }),
    );
    onTestFinished(() => client.close());

    const tools = (await client.listTools()).tools.map(({ name, inputSchema }) =>
      describeSchema(inputSchema, name),
    );
    expectKept(
      release,
      'mcp-tools',
      tools.flatMap(({ accepted }) => accepted),
      tools.flatMap(({ required }) => required),
    );
    const calls = {
      whats_downstream: { name: 'sales', column: 'amount' },
      assess_change: { base: 'main', head: 'change' },
      rollback_plan: { base: 'main', head: 'change' },
      preview_write: { sql: 'update sales set amount = 0 where shop = 1' },
    };
    const lines: string[] = [];
    for (const [name, input] of Object.entries(calls))
      lines.push(
        ...keysIn((await client.callTool({ name, arguments: input })).structuredContent, `${name} `),
      );
    expectKept(release, 'mcp-results', lines);
  });

  it('the Action has the same inputs, hands each on, and sets the same outputs', async () => {
    const action = parse(current('action.yml'));
    const steps = JSON.stringify(action.runs.steps);
    const inputs = Object.entries<{ required?: boolean; default?: string }>(action.inputs);
    const outputs = Object.entries<{ value: string }>(action.outputs);
    const { run } = await pullRequestOf(checkoutOf(release) as Repo);
    const result = await run({ inputs: { project: 'reports', warehouse: await warehouseOf(release) } });
    expect(result.code, result.log).toBe(0);
    expectKept(
      release,
      'action',
      [
        'inputs',
        ...inputs.filter(([name]) => steps.includes(`inputs.${name} }}`)).map(([name]) => `inputs.${name}`),
        ...inputs.flatMap(([name, input]) =>
          input.default ? [`inputs.${name} defaults to ${input.default}`] : [],
        ),
        ...outputs
          .filter(([, { value }]) => (/\.outputs\.([\w-]+)/.exec(value)?.[1] ?? '') in result.outputs)
          .map(([name]) => `outputs.${name}`),
      ],
      inputs.filter(([, input]) => input.required && !input.default).map(([name]) => `inputs.${name}`),
    );
  });

  it('the chart accepts the same values, and requires no more', () => {
    const values = parse(current('helm/values.yaml'));
    const { accepted, required } = describeSchema(JSON.parse(current('helm/values.schema.json')), 'values');
    const defaults = keysIn(values, 'values').filter((line) => !line.includes(':'));
    expectKept(
      release,
      'chart',
      [...accepted, ...defaults.map((path) => `${path} has a default`)],
      required.filter((path) => !defaults.includes(path)),
    );
  });

  // Many are also used for real by the tests beside this one.
  it('each environment variable is in the manual, and named in the source', () => {
    const names = (text: string): string[] => text.match(/\b[A-Z]+(_[A-Z]+)+\b/g) ?? [];
    const documented = names(current('docs/configuration.md').split('\n## Environment')[1] ?? '');
    const folders = JSON.parse(current('tsconfig.json')).include;
    const source = execFileSync('grep', ['-rhE', '--include=*.ts', '[A-Z]_[A-Z]', ...folders], {
      cwd: ROOT,
      encoding: 'utf8',
    });
    const inSource = documented.filter((name) => names(source).includes(name));
    expectKept(release, 'environment', [
      ...documented,
      ...inSource.map((name) => `${name} is in the source`),
    ]);
  });
});
