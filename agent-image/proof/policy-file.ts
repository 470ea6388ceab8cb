import { type Document, isMap, isNode, isScalar, parseDocument } from 'yaml';
import { z } from 'zod';
import { verdictSchema } from '../../lib/contracts/proof.js';
import { filtersShape } from '../../lib/contracts/rules.js';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { explain, type Explanation, pathName } from '../../lib/util/explain.js';
import { buildUsageError, findPasteProblem } from '../../lib/util/problems.js';
import { didYouMean, withoutBom } from '../../lib/util/text.js';
import { policyPaths } from '../guard/paths.js';
import { type Condition, CONDITIONS } from './evidence.js';

const NAMES = Object.keys(CONDITIONS) as Condition[];
const NOT_UTF8 = 'is not UTF-8. Save it as UTF-8.';
const EMPTY = 'is empty, so it would let every change pass. Add rules, or delete it to get the default.';
const conditionSchema = z.enum(NAMES);

const whenSchema = z.strictObject({ condition: conditionSchema, ...filtersShape });

const budgetSchema = z.strictObject({
  max_rows: z.int().positive().default(50_000_000).describe('A larger table is not compared.'),
  max_tables: z.int().positive().default(200).describe('How many tables one proof compares.'),
  max_synthetic_queries: z
    .int()
    .nonnegative()
    .default(600)
    .describe('How many queries one proof runs on synthetic rows.'),
});

function policyWith<Schema extends z.ZodType>(when: Schema) {
  // oxlint-disable-next-line unicorn/no-thenable -- `then` is the policy file's key, not a function.
  const rule = z.strictObject({ name: z.string().min(1), when, then: verdictSchema });
  return z.strictObject({
    version: z.literal(1).describe("The version of this file's format."),
    budget: budgetSchema.prefault({}).describe('What exceeds it is listed as not checked.'),
    rules: z.array(rule).min(1).describe('The worst rule that matches a measurement wins.'),
  });
}

// The short form is expanded first, since a union's errors cannot say which key is wrong.
const policySchema = policyWith(
  z.preprocess((when) => (typeof when === 'string' ? { condition: when } : when), whenSchema),
);
export type PolicyFile = z.output<typeof policySchema>;

/** The policies among `files`, nearest first, in any letter case. */
export async function* findPolicies(
  files: string[],
  project: string,
  read: (file: string) => Promise<string>,
) {
  for (const path of policyPaths(project)) {
    const named = files.filter((file) => file.toLowerCase() === path);
    const found = await Promise.all(named.map(async (file) => ({ file, text: await read(file) })));
    const policies = found.filter(({ text }) => !belongsToOtherTool(text));
    if (policies.length > 1) {
      const names = policies.map(({ file }) => file).join(' and ');
      throw new UsageError(`${names} differ only in letter case, so either could be the policy. Keep one.`);
    }
    yield* policies;
  }
}

/** For editors. */
export function policyJsonSchema(): z.core.JSONSchema.JSONSchema {
  const schema = policyWith(z.union([conditionSchema, whenSchema]));
  return z.toJSONSchema(schema, { io: 'input', target: 'draft-7' });
}

/** dbt properties, Kubernetes and merge bots use the same file name. A file that may be a policy is treated as one. */
export function belongsToOtherTool(text: string): boolean {
  const { contents } = parseDocument(withoutBom(text));
  // In UTF-16 read as UTF-8, no key or condition would match.
  if (text.includes('\0')) return false;
  if (!isMap(contents) || NAMES.some((name) => text.includes(name))) return false;
  const keys = contents.items.map(({ key }) => String(key)).filter((key) => key !== 'version');
  if (keys.includes('apiVersion')) return true;
  return keys.length > 0 && !keys.some((key) => didYouMean(key, ['rules', 'budget']));
}

/** It throws one UsageError with every problem, each with its line. */
export function parsePolicy(source: string, sourceName: string): PolicyFile {
  const text = withoutBom(source).replace(/\r\n?/g, '\n');
  const refuse = (offset: number, message: string) =>
    buildUsageError(sourceName, text, [{ offset, message }]);
  if (text.includes('\0')) throw refuse(0, NOT_UTF8);
  const pasted = findPasteProblem(text);
  const document = parseDocument(text, { prettyErrors: false, merge: true });
  const [error] = document.errors;
  if (error && pasted) throw buildUsageError(sourceName, text, [pasted]);
  if (error) throw refuse(error.pos[0], `is not valid YAML. ${error.message}.`);

  let data: unknown;
  try {
    data = document.toJS();
  } catch (cause) {
    throw refuse(0, `is not valid YAML. ${errorMessage(cause)}.`);
  }
  if (data === null) throw refuse(0, EMPTY);
  const result = policySchema.safeParse(data);
  // A filter with an undecodable character would never match.
  if (JSON.stringify(result.data?.rules.map(({ when }) => when) ?? '').includes('\uFFFD'))
    throw refuse(text.indexOf('\uFFFD'), NOT_UTF8);
  if (result.success) return result.data;
  if (pasted) throw buildUsageError(sourceName, text, [pasted]);
  const problems = explain(policySchema, data).map((mistake) => ({
    offset: findOffset(document, mistake),
    message: `${pathName(mistake.path)} ${mistake.message}`,
  }));
  throw buildUsageError(sourceName, text, problems);
}

/** A missing key gets its parent's offset. */
function findOffset(document: Document, { path, isKey }: Explanation): number {
  const parent = document.getIn(path.slice(0, -1), true);
  const node =
    isKey && isMap(parent)
      ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === path.at(-1))?.key
      : document.getIn(path, true);
  if (isNode(node) && node.range) return node.range[0];
  return path.length > 0 ? findOffset(document, { path: path.slice(0, -1), message: '' }) : 0;
}
