import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { packageRoot } from '../../../lib/util/paths.js';
import {
  getWorkflow,
  loadConfig,
  renderInstructions,
  resolvePipeline,
  withLimits,
} from '../../../orchestrator/config/config.js';
import { jsonSchemas } from '../../../orchestrator/config/schemas.js';
import { type Files, tempDir } from '../../support/repo.js';

const FIX = 'fix-broken-pipeline';
const REPO = 'https://github.com/acme/shop';

async function load(pipelines: object[], workflow: object = {}, files: Files = {}) {
  const dir = tempDir({
    'midwatch.json': JSON.stringify({ version: 1, pipelines }),
    [`workflows/${FIX}.json`]: JSON.stringify(workflow),
    ...files,
  });
  const config = await loadConfig(dir);
  const fix = getWorkflow(config, FIX);
  return { dir, config, fix, pipeline: (id: string) => resolvePipeline(config, fix, id) };
}

test.each(Object.entries(jsonSchemas()))('%s is what `npm run docs` writes', (name, schema) => {
  expect(JSON.parse(readFileSync(join(packageRoot, 'workflows', 'schemas', name), 'utf8'))).toEqual(schema);
});

describe('pipelines', () => {
  test("paths are relative to the file's folder, with either kind of slash", async () => {
    const { dir, pipeline } = await load([
      { id: 'a', repo: 'code', path: '.\\dbt\\', warehouse: 'data\\w.db' },
    ]);
    expect(pipeline('a')).toMatchObject({
      repo: join(dir, 'code'),
      path: 'dbt',
      warehouse: join(dir, 'data/w.db'),
    });
  });

  test('an exact id wins over a pattern, in any case', async () => {
    const { pipeline } = await load([
      { id: 'shop_*_daily', repo: REPO, path: 'pattern' },
      { id: 'Shop_eu_daily', repo: REPO, path: 'exact' },
    ]);
    expect(pipeline('SHOP_EU_DAILY')).toMatchObject({ id: 'Shop_eu_daily', path: 'exact' });
    expect(pipeline('shop_us_daily')).toMatchObject({ id: 'shop_us_daily', path: 'pattern' });
    expect(() => pipeline('shop_daily')).toThrow('There is no pipeline "shop_daily"');
  });

  test("a workflow's repos are a default and a limit, and a pipeline's owner wins", async () => {
    const { pipeline } = await load(
      [
        { id: 'bare' },
        { id: 'ssh', repo: 'git@github.com:Acme/shop.git', owner: 'ada' },
        { id: 'other', repo: 'https://github.com/acme/other' },
        { id: 'dev', branch: 'dev' },
      ],
      { repos: [{ url: REPO, branch: 'main' }], owner: 'team' },
    );
    expect(pipeline('bare')).toMatchObject({ repo: REPO, branch: 'main', owner: 'team' });
    expect(pipeline('ssh')).toMatchObject({ branch: 'main', owner: 'ada' });
    for (const id of ['other', 'dev']) expect(() => pipeline(id)).toThrow('is outside the "repos"');
  });

  test.each([
    [{ id: '' }, 'pipelines[0].id must not be empty'],
    [{ id: 12_345 }, 'pipelines[0].id must be text in double quotes, not 12345'],
    [{ id: 'a', path: 'x/../../y' }, 'must be a folder inside the repository'],
    [{ id: 'a', warehouse: 'C:\temp.db' }, 'control character'],
    [{ id: 'a', branch: '--force' }, 'must be the name of a git branch'],
    [{ id: 'a', variables: ['ANTHROPIC_API_KEY'] }, 'is reserved for midwatch'],
    [{ id: 'a', profilesDir: '.' }, 'Did you mean "profiles_dir"?'],
  ])('refuses %j', (entry, message) => expect(load([entry])).rejects.toThrow(message));

  test('refuses a repeated id', () =>
    expect(load([{ id: 'a' }, { id: 'A' }])).rejects.toThrow('repeats pipelines[0]'));

  test('refuses a credential without repeating it', async () => {
    const error = await load([{ id: 'a', repo: 'https://hunter2@github.com/a/b' }]).catch(String);
    expect(error).toContain('holds a credential');
    expect(error).not.toContain('hunter2');
  });
});

describe('workflows', () => {
  test("a user's file overrides only its own keys", async () => {
    expect((await load([], { max_turns: 7 })).fix).toMatchObject({ max_turns: 7, model: 'opus' });
  });

  test('an alias may be in any case', async () => {
    expect((await load([], { model: 'Sonnet' })).fix.model).toBe('sonnet');
  });

  test('a new workflow needs every required key', async () => {
    await expect(load([], {}, { 'workflows/audit.json': '{}' })).rejects.toThrow(
      /audit\.json:1:1: model is missing/,
    );
  });

  test.each([
    [{ max_turns: 0 }, 'max_turns must be a whole number from 1 to 1000, not 0'],
    [{ max_cost_usd: '5' }, 'without quotes'],
    [{ model: 'opus.' }, 'or a model id'],
    [{ name: 'other' }, `must be "${FIX}"`],
    [{ instructions: ['instructions/investigat.md'] }, 'Did you mean "instructions/investigate.md"?'],
    [{ notifications: { email: ['ada'] } }, 'must be an email address'],
  ])('refuses %j', (workflow, message) => expect(load([], workflow)).rejects.toThrow(message));

  test('reports the problems of several files at once', async () => {
    await expect(load([{}], { modl: 'x' })).rejects.toThrow(/midwatch\.json:1.*\n.*pipeline\.json:1/);
  });

  test('flags have the same limits', async () => {
    const { fix } = await load([]);
    expect(withLimits(fix, { timeout_minutes: 0.5 })).toMatchObject({ timeout_minutes: 0.5, max_turns: 50 });
    expect(() => withLimits(fix, { max_turns: 1.5 })).toThrow('--max-turns must be a whole number');
  });
});

describe('instructions', () => {
  async function render(content: string | Buffer, id = 'shop') {
    const { fix, pipeline } = await load(
      [{ id: '*', repo: REPO }],
      { instructions: ['my.md'] },
      { 'my.md': content },
    );
    return renderInstructions(fix, pipeline(id));
  }

  test('fills variables once, and leaves Jinja and escapes', async () => {
    expect(await render('${ pipeline_id } $${x} {{ ref("a") }}', '${owner}')).toBe(
      '${owner} ${x} {{ ref("a") }}',
    );
  });

  const text = 'Café ${max_turns}\r\nend';
  test.each([
    ['UTF-8 with a BOM', Buffer.from(`\uFEFF${text}`)],
    ['UTF-16', Buffer.from(`\uFEFF${text}`, 'utf16le')],
    ['big-endian UTF-16', Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
    ['big-endian UTF-16 without a BOM', Buffer.from(text, 'utf16le').swap16()],
    ['Windows-1252', Buffer.from(text, 'latin1')],
  ])('reads %s', async (_name, bytes) => expect(await render(bytes)).toBe('Café 50\nend'));

  test.each(['', 'Find the cause.\n'.repeat(5000)])(
    'reads curly quotes in both encodings: %#',
    async (start) => {
      const expected = `${start}“Zoë’s” – €5`;
      expect(await render(expected)).toBe(expected);
      expect(await render(Buffer.from(`${start}\x93Zoë\x92s\x94 \x96 \x805`, 'latin1'))).toBe(expected);
    },
  );

  test.each(['Größe', 'ação', 'a ~{b~}', '\x1b[31mERROR\x1b[0m'])(
    'does not take %j for another encoding',
    async (word) => {
      const line = `The column ${word} is missing.`;
      for (const encoding of ['utf8', 'latin1', 'utf16le'])
        expect(await render(Buffer.from(line, encoding))).toBe(line);
    },
  );

  test.each([
    ['a\n ${ownr}', 'my.md:2:2: ${ownr} is not a known variable. Did you mean "owner"?'],
    ['${owner', 'my.md:1:1: ${ is not closed'],
    [' \n', 'my.md: is empty'],
    ['abc\0', 'my.md: is not text'],
  ])('refuses %j', (content, message) => expect(render(content)).rejects.toThrow(message));
});
