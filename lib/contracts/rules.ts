// Matches a policy's rules against a measurement. The proof uses it, and `midwatch verify` repeats it.
import { z } from 'zod';
import { verdictSchema, worstVerdict } from './verdict.js';

export const filtersShape = {
  certified: z.boolean().optional().describe('The table is certified, before the change or after it.'),
  pii: z
    .boolean()
    .optional()
    .describe('The column is PII. For a condition with no column, the table has a PII column.'),
  tag: z.string().min(1).optional().describe('The table or the column has this tag.'),
  table: z.string().min(1).optional().describe("The table's name. * matches any text."),
  more_than: z.int().nonnegative().optional().describe('More than this many rows are affected.'),
};

export const ruleSchema = z.strictObject({
  name: z.string(),
  when: z.strictObject({ condition: z.string(), ...filtersShape }),
  // oxlint-disable-next-line unicorn/no-thenable -- `then` is the policy file's key, not a function.
  then: verdictSchema,
});
type Rule = z.infer<typeof ruleSchema>;

/** The fields of one measurement that a rule can match. It holds no row values. */
export const measuredFactSchema = z.strictObject({
  condition: z.string(),
  /** The table's names. */
  names: z.array(z.string()),
  column: z.string().optional(),
  rows: z.number().optional(),
  tags: z.array(z.string()),
  is_certified: z.boolean(),
  is_pii: z.boolean(),
});
export type MeasuredFact = z.infer<typeof measuredFactSchema>;

/** The worst rule that matches. Among equals, the first. */
export function findMatchingRule(rules: Rule[], measured: MeasuredFact): Rule | undefined {
  const matching = rules.filter(({ when }) => matches(when, measured));
  const verdict = worstVerdict(matching.map((rule) => rule.then));
  return matching.find(({ then }) => then === verdict);
}

function matches(when: Rule['when'], measured: MeasuredFact): boolean {
  const { condition, certified, pii, tag, table, more_than } = when;
  return (
    condition === measured.condition &&
    (certified === undefined || certified === measured.is_certified) &&
    (pii === undefined || pii === measured.is_pii) &&
    (tag === undefined || measured.tags.some((other) => other.toLowerCase() === tag.toLowerCase())) &&
    (table === undefined ||
      measured.names.some((name) => matchesGlob(name.toLowerCase(), table.toLowerCase()))) &&
    // An unknown row count exceeds every threshold.
    (more_than === undefined || (measured.rows ?? Infinity) > more_than)
  );
}

/** `*` matches any text. Not a regular expression, since several stars would backtrack on a long name. */
export function matchesGlob(name: string, pattern: string): boolean {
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
