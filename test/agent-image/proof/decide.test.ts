import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decideIncremental } from '../../../agent-image/proof/incremental/decide.js';
import { decideLastGood } from '../../../agent-image/proof/last-good/decide.js';
import { isOutOfLine } from '../../../agent-image/proof/last-good/new-rows.js';
import { decideNewLogic } from '../../../agent-image/proof/origins/decide-column.js';
import { clearWinner } from '../../../agent-image/repair/causes/score-candidates.js';

describe('a table against its last good values', () => {
  const decide = (column, table = {}, question = {}) =>
    decideLastGood(
      {
        name: 't',
        key: ['id'],
        rowsBefore: 1000,
        removed: 0,
        addedOldRows: 0,
        unchangedRows: 1000,
        columns: [
          { name: 'V', agreed: 900, altered: 0, filled: 0, nulled: 0, oldNulls: 0, newNulls: 0, ...column },
        ],
        ...table,
      },
      { columns: ['v'], selectsRows: false, tolerance: 'column', ...question },
    ).map(({ condition, tolerated }) => [condition, tolerated ?? 0])[0];

  it.each([
    [{}, {}, {}, ['confirmed_repair', 0]],
    [{ altered: 10 }, {}, {}, ['confirmed_repair', 10]],
    [{ altered: 11 }, {}, {}, ['changed_values', 0]],
    [{ altered: 30 }, { unchangedRows: 900 }, {}, ['confirmed_repair', 30]],
    [{ altered: 1 }, {}, { tolerance: 'none' }, ['changed_values', 0]],
    [{ filled: 50 }, {}, {}, ['confirmed_repair', 0]],
    [{ filled: 1 }, {}, { tolerance: 'none' }, ['changed_values', 0]],
    [{ nulled: 1 }, {}, {}, ['changed_values', 0]],
    [{ newNulls: 1 }, {}, {}, ['changed_values', 0]],
    [{ newNulls: 1, oldNulls: 1 }, {}, {}, ['confirmed_repair', 0]],
    [{}, { removed: 1 }, { selectsRows: true, tolerance: 'none' }, ['changed_values', 0]],
    [{}, { addedOldRows: 11 }, { selectsRows: true }, ['changed_values', 0]],
    [{ agreed: 0 }, {}, {}, undefined],
  ])('with %j in %j, asked %j, is %j', (column, table, question, result) => {
    expect(decide(column, table, question)).toEqual(result);
  });
});

describe('new rows', () => {
  const share = ([rows, of]) => ({ rows, of });
  it.each([
    [[80, 80], [0, 2000], [0, 80], true],
    [[8, 80], [0, 2000], [0, 80], true],
    [[0, 200], [300, 2000], [30, 200], true],
    [[1, 80], [0, 2000], [0, 80], false],
    [[12, 80], [200, 2000], [8, 80], false],
    [[12_000, 100_000], [100_000, 1_000_000], [10_000, 100_000], false],
    // The newest rows were incomplete at the last good run too.
    [[78, 80], [100, 2000], [75, 80], false],
  ])('%j against %j, and lately %j, are out of line: %s', (fresh, old, recent, result) => {
    expect(isOutOfLine(share(fresh), share(old), share(recent))).toBe(result);
  });

  it('are never out of line when they are drawn like the old ones', () => {
    const draws = fc.array(fc.noBias(fc.nat(999)), { minLength: 330, maxLength: 330 });
    const property = fc.property(fc.nat(1000), draws, (limit, values) => {
      const tally = (list) => share([list.filter((value) => value < limit).length, list.length]);
      return !isOutOfLine(
        tally(values.slice(300)),
        tally(values.slice(0, 300)),
        tally(values.slice(270, 300)),
      );
    });
    fc.assert(property, { seed: 18, numRuns: 300 });
  });
});

describe("a column's new logic", () => {
  const audit = {
    input: 'raw.v',
    values: 100,
    changed: 5,
    blanked: 0,
    invented: 0,
    unfaithful: 0,
    placeholders: 0,
    nulls: 0,
    oddShapes: 2,
    isExplained: false,
    dateFormats: [],
  };
  const decide = (counts, rest = {}, condition = 'confirmed_repair') =>
    decideNewLogic({
      name: 't.v',
      lastGood: { condition, detail: '' },
      audit: counts && { ...audit, ...counts },
      hasSameInputs: true,
      defaulted: 0,
      isTested: true,
      ...rest,
    })?.condition;

  it.each([
    [{ changed: 0 }, {}, undefined],
    [{ changed: 0 }, { defaulted: 3 }, 'masked_values'],
    [{}, {}, 'accounted_change'],
    [{ unfaithful: 1 }, {}, 'unchecked_values'],
    [{}, { otherReader: 'w' }, 'unchecked_values'],
    [{ changed: 100 }, {}, 'confirmed_repair'],
    [{ changed: 100, unfaithful: 1 }, {}, 'unchecked_values'],
    [{ blanked: 1 }, {}, 'masked_values'],
    [{ blanked: 5, dividedByZero: 5 }, {}, 'accounted_change'],
    [{ blanked: 5, dividedByZero: 4 }, {}, 'masked_values'],
    [{ invented: 1 }, {}, 'masked_values'],
    [{ placeholders: 5, isExplained: true }, {}, 'new_nulls'],
    [{ changed: 100 }, { hasSameInputs: false }, 'confirmed_repair'],
    [{ blanked: 1 }, { hasSameInputs: false }, 'unchecked_values'],
    [undefined, {}, 'confirmed_repair'],
    [undefined, { isTested: false }, 'unchecked_values'],
  ])('with %j and %j is %s', (counts, rest, condition) => {
    expect(decide(counts, rest)).toBe(condition);
  });

  it('is never accepted beside a last good value that differs', () => {
    const small = fc.nat(2);
    const counts = fc.record({
      changed: fc.constantFrom(1, 100),
      blanked: small,
      unfaithful: small,
      isExplained: fc.boolean(),
    });
    const property = fc.property(
      fc.option(counts, { nil: undefined }),
      fc.boolean(),
      (found, hasSameInputs) => {
        expect(decide(found, { hasSameInputs }, 'changed_values')).toMatch(/^(changed|masked)_values$/);
      },
    );
    fc.assert(property, { seed: 18 });
  });
});

describe('an incremental table', () => {
  const fresh = { missing: 0, surplus: 0, duplicates: 0, columns: [], absentColumns: [], retypedColumns: [] };
  const settled = { unsettled: 0, reload: { deleted: 2, missing: 0, wrong: 0 } };
  const reloading = (reload, old?) => ({
    rehearsal: {
      unsettled: 0,
      reload: { ...settled.reload, ...reload },
      oldReload: old && { ...settled.reload, ...old },
    },
  });
  const stale = (rows) => ({ columns: [{ column: 'v', rows }] });
  it.each([
    [{ missing: 8 }, { missing: 20 }, {}, undefined],
    [{ missing: 8 }, { missing: 20 }, { mustBeComplete: true }, 'is missing 8 rows'],
    [{ missing: 21 }, { missing: 20 }, {}, 'is missing 1 row'],
    [stale(3), stale(3), {}, undefined],
    [stale(3), stale(3), { mustBeComplete: true }, 't.v differs from a full rebuild in 3 rows'],
    [{ surplus: 40 }, { surplus: 40 }, { mustBeComplete: true }, undefined],
    [{ surplus: 2, duplicates: 2 }, { surplus: 9 }, { mustBeComplete: true }, 'keeps 2 rows'],
    [{ absentColumns: ['v'] }, {}, {}, 'never gets the new column v'],
    [{ absentColumns: ['v'] }, { absentColumns: ['v'] }, {}, undefined],
    [{ retypedColumns: ['v'] }, {}, {}, 'keeps its old type'],
    [{}, {}, { rehearsal: settled }, undefined],
    [{}, {}, { rehearsal: { unsettled: 4 } }, 'adds or changes 4 rows'],
    [{}, {}, { rehearsal: { unsettled: 0, error: 'No.' } }, 'A second run of t fails'],
    [{}, {}, { rehearsal: { unsettled: 0 } }, 'was not checked'],
    [{}, {}, reloading({ missing: 2 }), 'may never load a new row'],
    [{}, {}, reloading({ missing: 2 }, { missing: 2 }), 'was not checked'],
    [{}, {}, reloading({ missing: 1 }, {}), 'leaves out 1'],
    [{}, {}, reloading({ wrong: 2 }, {}), 'repeats or alters 2'],
    [{}, {}, reloading({ missing: 1, wrong: 1 }, { missing: 1, wrong: 1 }), undefined],
  ])('with %j, after %j, and %j: %s', (now, before, rest, message) => {
    const facts = decideIncremental({
      node: { name: 't' },
      now: { ...fresh, ...now },
      before: { ...fresh, ...before },
      mustBeComplete: false,
      canAlter: () => true,
      ...rest,
    });
    expect(facts.map((fact) => fact.message)).toEqual(message ? [expect.stringContaining(message)] : []);
  });
});

it.each([
  [1, 0.995, 'a'],
  [1, 1, undefined],
  [0.99, 0.98, undefined],
  [0.95, 0.5, 'a'],
])('of two columns that restore %s and %s of the last good values, a playbook takes %s', (a, b, label) => {
  const scores = Object.entries({ a, b }).map(([name, agreement]) => ({
    label: name,
    agreement,
    detail: '',
  }));
  expect(clearWinner(scores)?.label).toBe(label);
});
