import { expect, test } from 'vitest';
import { buildWorkflowRequest } from '../../../../orchestrator/incidents/requests.js';
import { followed } from '../../../support/followed.js';
import { TOKEN } from '../../../support/http.js';
import { deployment } from '../../../support/service.js';
import { listCommands, paste, serveDeployment } from './site.js';

const ENV = { MIDWATCH_TOKEN: TOKEN };
const textAt = async (url: string) =>
  (await fetch(url, { headers: { authorization: `Bearer ${TOKEN}` } })).text();

test.each(['an alert', 'a terminal'])('the approval of a run from %s works as pasted', async (from) => {
  const workflow = 'diagnose-then-fix';
  const step = {
    workflow: 'fix-broken-pipeline',
    after: 'feedback',
    approvers: ["o'neil@example.com", 'bo'],
  };
  const files = { [`workflows/${workflow}.json`]: JSON.stringify({ next: { escalate: step } }) };
  const service = await deployment('SQLite', {}, 1, files);
  const { config, dispatcher, chains, store } = service;
  const id = await (from === 'an alert'
    ? service.send({ workflow })
    : dispatcher.submit(await buildWorkflowRequest(config, workflow, { pipeline_id: 'etl-shop' }, {})));
  await service.tick();
  await service.finish(id);
  await chains.advanceOne(id);
  const url = `${await serveDeployment(service, ENV)}/runs/${id}`;

  const output = await paste(listCommands(await textAt(url))[0] ?? '', ENV);
  const nextId = /^Approved\. Run (\w+) is queued/.exec(output)?.[1] ?? '';
  expect((await store.get(nextId)).request.feedback).toMatchObject([{ author: "o'neil@example.com" }]);
  const page = await textAt(url);
  expect(page).toMatch(new RegExp(`Approved by o&#39;neil@example.com at <time[^]*/runs/${nextId}`));
  expect(listCommands(page)).toEqual([]);
});

test('a server that may not publish refuses `revert --publish`, and starts no run', async () => {
  const service = await followed();
  service.github.end(true);
  await service.wait();
  const url = await serveDeployment(service);
  await expect(paste(`midwatch revert ${service.id} --publish --url ${url}`)).rejects.toThrow(
    'it was started without --publish',
  );
  expect(await service.store.list({ limit: 5 })).toHaveLength(1);
});

test('a closed pull request says who closed it', async () => {
  const service = await followed();
  service.github.end(false);
  await service.wait();
  const page = await textAt(`${await serveDeployment(service)}/runs/${service.id}`);
  expect(page).toContain('Closed by ada at <time');
  expect(page).not.toContain('Next:');
});
