import { generateKeyPairSync } from 'node:crypto';
import { join } from 'node:path';
import type { Command } from 'commander';
import { describe, expect, it } from 'vitest';
import { type CliOptions, midwatch } from '../support/cli.js';
import { tempDir } from '../support/repo.js';
import { COMMANDS } from './internals.js';
import { checkoutOf, warehouseOf } from './project.js';
import { expectKept, keysIn } from './promises.js';
import { RELEASES } from './releases.js';

/** A command's arguments, options, choices and defaults, and those of its subcommands. */
function usagesOf(command: Command, name: string): { lines: string[]; required: string[] }[] {
  const positionals = command.registeredArguments.map(({ required }, at) => ({
    required,
    key: `argument ${at + 1}`,
  }));
  const options = command.options.flatMap(({ long, required, optional, argChoices = [], defaultValue }) => [
    ...(required ? [] : [long]),
    ...(required || optional ? [`${long} VALUE`] : []),
    ...argChoices.map((choice) => `${long} ${choice}`),
    ...(['string', 'number'].includes(typeof defaultValue)
      ? [`${long} defaults to ${JSON.stringify(defaultValue)}`]
      : []),
  ]);
  const required = [
    ...positionals.filter((each) => each.required).map(({ key }) => key),
    ...command.options.filter(({ mandatory }) => mandatory).map(({ long }) => long),
  ];
  return [
    {
      lines: [name, ...[...positionals.map(({ key }) => key), ...options].map((line) => `${name} ${line}`)],
      required: required.map((key) => `${name}.${key}`),
    },
    ...command.commands.flatMap((child) => usagesOf(child, `${name} ${child.name()}`)),
  ];
}

describe.each(RELEASES)('the commands of $version', (release) => {
  it('take the same arguments and options, and require no more', async () => {
    const loading = Object.entries(COMMANDS).map(async ([name, { load }]) => usagesOf(await load(), name));
    const usages = (await Promise.all(loading)).flat();
    expectKept(
      release,
      'options',
      usages.flatMap(({ lines }) => lines),
      usages.flatMap(({ required }) => required),
    );
    expect(await midwatch(['--version'])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^\d+\.\d+/),
    });
  });

  it('print the same JSON keys, and exit with the same codes', async () => {
    const { dir } = checkoutOf(release);
    const warehouse = await warehouseOf(release);
    const pipelines = [{ id: 'returns', repo: dir, path: 'returns', warehouse }];
    const cwd = tempDir({ 'midwatch.json': JSON.stringify({ version: 1, pipelines }), 'bad.json': '{}' });
    const home = tempDir();
    const lines: string[] = [];
    async function note(name: string, args: string[], options: CliOptions = {}) {
      const result = await midwatch([...args, '--json'], { cwd, home, ...options });
      lines.push(`${name} exits with ${result.code}`, ...keysIn(result.json(), `${name} `));
      return result.json<{ run_id: string }>();
    }
    const on = (folder: string) => [join(dir, folder), '--warehouse', warehouse];
    const change = [...on('reports'), '--base', 'main', '--head', 'change'];

    const [{ run_id }] = await Promise.all([
      note('fix', ['fix', ...on('etl')]),
      note('fix at --fail-on', ['fix', ...on('etl'), '--fail-on', 'pass']),
      note('fix that is capped', ['fix', ...on('etl'), '--timeout-minutes', '0.0001']),
      note('run that escalates', ['run', 'fix-broken-pipeline', '{"pipeline_id": "returns"}']),
      note('scan', ['scan', ...on('reports')]),
      note('scan --findings-only', ['scan', ...on('reports'), '--findings-only']),
      note('check', ['check', ...change, '--proof', 'proof.json']),
      note('check at --fail-on', ['check', ...change, '--no-data', '--fail-on', 'warn']),
      note('check of an unknown ref', ['check', ...on('reports'), '--base', 'nowhere']),
    ]);
    await Promise.all([
      note('runs list', ['runs', 'list']),
      note('runs show', ['runs', 'show', run_id, '--transcript']),
      note('verify', ['verify', 'proof.json']),
      note('verify of no file', ['verify', 'missing.json']),
      note('validate', ['validate']),
      note('validate of a bad file', ['validate', 'bad.json']),
      note('init', ['init', checkoutOf(release).dir]),
      note('doctor', ['doctor'], { env: { MIDWATCH_DBT: undefined } }),
      note('doctor that fails', ['doctor', '--config', 'bad.json']),
      note('an unknown command', ['no-such-command']),
    ]);
    expectKept(release, 'command-results', lines);
  });

  it('read the variables whose names the source puts together', async () => {
    const { publicKey, privateKey } = generateKeyPairSync('rsa', {
      modulusLength: 2048,
      publicKeyEncoding: { type: 'spki', format: 'der' },
      privateKeyEncoding: { type: 'pkcs8', format: 'pem', cipher: 'aes-256-cbc', passphrase: 'a phrase' },
    });
    const cwd = tempDir({ 'key.pem': privateKey });
    for (const key of ['MIDWATCH_SNOWFLAKE_KEY', 'MIDWATCH_SNOWFLAKE_DISPATCHER_KEY']) {
      const env = { [`${key}_FILE`]: 'key.pem', [`${key}_PASSPHRASE`]: 'a phrase' };
      // Without --apply it only prints.
      expect((await midwatch(['snowflake', 'setup'], { cwd, env })).stdout).toContain(
        publicKey.toString('base64'),
      );
    }
    for (const name of ['MIDWATCH_SNOWFLAKE_ACCOUNT', 'MIDWATCH_SNOWFLAKE_URL'])
      expect((await midwatch(['validate'], { env: { [name]: '?' } })).stderr).toContain(`${name} must be`);
  });
});
