// What the agent sends on each turn of one scripted repair. With no API to count them, four characters make a token.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { Example } from '../dist/cli/demo/example.js';
import { cli } from './measure.mjs';
import { grow } from './projects.mjs';

const FILE = 'models/fares.sql';
const finish = {
  outcome: 'pull_request',
  title: 'Round fares',
  root_cause: 'No such function.',
  evidence: [],
};
/** A model that looks around before it edits. */
const TURNS = [
  { list_files: {}, lineage: { name: 'stg_rides' }, describe: { name: 'rides' } },
  { query: { sql: 'select * from rides order by ride_id' } },
  {
    write_file: { path: FILE, content: "select ride_id, round(fare) as fare from {{ ref('rides') }}\n" },
    prove: {},
  },
  { finish },
];

function answer(response, request, calls) {
  const send = (type, data) =>
    response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`);
  const usage = { input_tokens: 1, output_tokens: 1 };
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  send('message_start', { message: { id: 'msg', type: 'message', role: 'assistant', content: [], usage } });
  for (const [index, [name, input]] of Object.entries(calls).entries()) {
    const id = `toolu_${request.messages.length}_${index}`;
    send('content_block_start', { index, content_block: { type: 'tool_use', id, name, input: {} } });
    send('content_block_delta', {
      index,
      delta: { type: 'input_json_delta', partial_json: JSON.stringify(input) },
    });
    send('content_block_stop', { index });
  }
  send('message_delta', { delta: { stop_reason: 'tool_use' }, usage });
  send('message_stop');
  response.end();
}

async function promptsFor(name, prepare) {
  const example = await Example.create(join(process.cwd(), name), 'dbt');
  await prepare?.(example);
  const broken = "select ride_id, whole_units(fare, 'GBP') as fare from {{ ref('rides') }}\n";
  writeFileSync(join(example.dir, FILE), broken);
  await example.git('add', '--all');
  await example.git('commit', '--message', 'Add fares');
  assert.notDeepEqual(await example.runInProduction(), []);

  const prompts = [];
  const server = createServer((incoming, response) => {
    void json(incoming).then((request) => {
      answer(response, request, TURNS[prompts.length]);
      // In the order that the cache reads, and without the brackets that close it.
      const withoutBreakpoints = (key, value) => (key === 'cache_control' ? undefined : value);
      prompts.push(
        JSON.stringify([request.tools, request.system, ...request.messages], withoutBreakpoints).slice(0, -1),
      );
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const model = {
    ANTHROPIC_API_KEY: 'bench-key',
    ANTHROPIC_BASE_URL: `http://127.0.0.1:${server.address().port}`,
  };
  const { stdout } = await promisify(execFile)(process.execPath, [cli, 'fix', example.dir, '--json'], {
    env: { ...process.env, ...model },
  }).finally(() => server.close());
  assert.equal(JSON.parse(stdout).outcome, 'pull_request');
  return prompts;
}

for (const [name, prepare] of Object.entries({ small: undefined, large: grow })) {
  const prompts = await promptsFor(name, prepare);
  // A cache serves an earlier prompt only if the next begins with all of it.
  const cached = prompts.map((prompt, at) =>
    at > 0 && prompt.startsWith(prompts[at - 1]) ? prompts[at - 1] : '',
  );
  const turns = prompts.map(
    ({ length }, at) => `${Math.round(length / 4)} (${Math.round((100 * cached[at].length) / length)}%)`,
  );
  const share = Math.round((100 * cached.join('').length) / prompts.join('').length);
  console.log(
    `      input tokens by turn (and from a cache), ${name} project: ${turns.join(', ')}; ${share}% in all`,
  );
}
