import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { keepPassing } from '../../cli/drill/data/load-rows.js';
import { findCase, runCases } from '../../cli/drill/schedule.js';

const candidate = fc.record({ isUsable: fc.boolean(), delay: fc.nat(5) });

it('runs the same cases on any number of workers, and finds each again by its id', async () => {
  const property = fc.asyncProperty(
    fc.array(fc.array(candidate), { maxLength: 5 }),
    fc.nat(15),
    async (lists, count) => {
      const kinds = lists.map((candidates, at) => ({ name: `kind-${at}`, candidates }));
      async function run(_, chosen) {
        for (let turn = 0; turn < chosen.delay; turn++) await setImmediate();
        return chosen.isUsable ? { chosen } : undefined;
      }
      const idsWith = async (workers) => {
        const results = [];
        await runCases({ workers, kinds, count, run, onResult: (result) => results.push(result) });
        for (const { id, chosen } of results) expect(findCase(kinds, id)).toBe(chosen);
        return results.map(({ id }) => id).sort((a, b) => a.localeCompare(b));
      };
      const ids = await idsWith([1]);
      expect(ids).toHaveLength(Math.min(count, lists.flat().filter(({ isUsable }) => isUsable).length));
      expect(await idsWith([1, 2, 3])).toEqual(ids);
    },
  );
  await fc.assert(property, { seed: 19 });
});

it('keeps every step that passes, in order, and no other even when the tries run out', async () => {
  const property = fc.asyncProperty(fc.array(fc.boolean()), fc.nat(4), async (flags, few) => {
    const steps = flags.map((isGood, at) => `${isGood ? 'good' : 'bad'} ${at}`);
    const passes = async (some) => some.every((step) => step.startsWith('good'));
    expect(await keepPassing(steps, passes, 100)).toEqual(steps.filter((_, at) => flags[at]));
    expect(await passes(await keepPassing(steps, passes, few))).toBe(true);
  });
  await fc.assert(property, { seed: 19 });
});
