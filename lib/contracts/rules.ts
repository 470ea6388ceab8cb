// How a policy's rules meet a measurement. The proof judges with it, and `midwatch verify` judges again.
import { z } from 'zod';
import { verdictSchema, worstOf } from './verdict.js';

export const filtersShape = {
  certified: z.boolean().optional().describe('The table is certified, before the change or after it.'),
  pii: z.boolean().optional().describe('The column is personal; with no column, one of the table is.'),
  tag: z.string().min(1).optional().describe('The table or the column has this tag.'),
  table: z.string().min(1).optional().describe("The table's name. * stands for any text."),
  more_than: z.int().nonnegative().optional().describe('It concerns more rows than this.'),
};

export const ruleSchema = z.strictObject({
  name: z.string(),
  when: z.strictObject({ condition: z.string(), ...filtersShape }),
  // oxlint-disable-next-line unicorn/no-thenable -- `then` is the file's word, and holds no function.
  then: verdictSchema,
});
export type Rule = z.infer<typeof ruleSchema>;

/** All that a rule can ask of one measurement. It quotes no value. */
export const measuredSchema = z.strictObject({
  condition: z.string(),
  /** The table's names. */
  names: z.array(z.string()),
  column: z.string().optional(),
  rows: z.number().optional(),
  tags: z.array(z.string()),
  is_certified: z.boolean(),
  is_pii: z.boolean(),
});
export type Measured = z.infer<typeof measuredSchema>;

/** The worst rule that matches. Among equals, the first. */
export function ruleFor(rules: Rule[], measured: Measured): Rule | undefined {
  const matching = rules.filter(({ when }) => matches(when, measured));
  const verdict = worstOf(matching.map((rule) => rule.then));
  return matching.find(({ then }) => then === verdict);
}

function matches(
  { condition, certified, pii, tag, table, more_than }: Rule['when'],
  measured: Measured,
): boolean {
  return (
    condition === measured.condition &&
    (certified === undefined || certified === measured.is_certified) &&
    (pii === undefined || pii === measured.is_pii) &&
    (tag === undefined || measured.tags.some((other) => other.toLowerCase() === tag.toLowerCase())) &&
    (table === undefined || measured.names.some((name) => fits(name.toLowerCase(), table.toLowerCase()))) &&
    // What could not be counted may be any number.
    (more_than === undefined || (measured.rows ?? Infinity) > more_than)
  );
}

/** `*` stands for any text. Not a regular expression, since several stars would backtrack on a long name. */
export function fits(name: string, pattern: string): boolean {
  const [prefix = '', ...middle] = pattern.split('*');
  const suffix = middle.pop();
  if (suffix === undefined) return name === pattern;
  if (!name.startsWith(prefix)) return false;
  let rest = name.slice(prefix.length);
  for (const part of middle) {
    if (!rest.includes(part)) return false;
    rest = rest.slice(rest.indexOf(part) + part.length);
  }
  return rest.endsWith(suffix);
}
