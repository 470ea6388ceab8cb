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
