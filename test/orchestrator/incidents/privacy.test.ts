import { expect, it } from 'vitest';
import { deployment } from '../../support/service.js';

it.each([
  ['withhold', 'Zelda', false],
  ['mask_pii', 'zelda@example.com', false],
  ['mask_pii', 'N/A', true],
])("with %s, a trigger's %s is passed on: %s", async (row_values, value, isShown) => {
  const pipelines = [{ id: 'etl-*', repo: 'https://git.example.com/acme/etl', row_values }];
  const service = await deployment('SQLite', { pipelines });
  const error = `Conversion Error: Could not convert string '${value}' to INT32`;
  await service.send({ failures: [{ node: 'orders', error }] });
  expect(service.launched[0]?.pipeline.row_values).toBe(row_values);
  for (const notified of [service.launched, await service.notices()]) {
    expect(JSON.stringify(notified)).toContain('Could not convert');
    expect(JSON.stringify(notified).includes(value)).toBe(isShown);
  }
});

it('no field of a trigger brings a secret into the store, and the run says which variable it lacked', async () => {
  const service = await deployment('SQLite');
  const text = 'DB_PASSWORD=Tulip7';
  const vars = { day: '2030-01-01', api_key: 'Tulip8x', dsn: 'postgres://ada:Tulip9@db/shop' };
  await service.send({
    key: text,
    failures: [{ node: `load ${text}`, error: 'The key Tulip8x was refused', upstream: [text] }],
    passed: [text],
    error: text,
    invocation: {
      vars,
      target: text,
      commit: text,
      select: [text],
      exclude: [text],
      selector: text,
      flags: [text],
    },
    alert: { title: text, text },
  });
  const conclusion = {
    outcome: 'escalate',
    title: text,
    root_cause: text,
    next_step: text,
    command: text,
  } as const;
  await service.send({ pipeline_id: `etl-${text}`, conclusion });

  for (const table of ['triggers', 'incidents', 'runs', 'outbox'] as const) {
    const stored = JSON.stringify(await service.stores.db.selectFrom(table).selectAll().execute());
    expect(stored, table).toContain('[redacted]');
    expect(stored, table).not.toContain('Tulip');
  }
  expect(service.launched[0]).toMatchObject({
    failure: { vars: { day: '2030-01-01', api_key: '[redacted]' } },
    caveats: expect.arrayContaining([expect.stringContaining('"[redacted]" in api_key, dsn')]),
  });
});
