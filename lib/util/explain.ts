import { z } from 'zod';
import { clip, didYouMean } from './text.js';

type JsonSchema = z.core.JSONSchema.JSONSchema;

export interface Explanation {
  path: PropertyKey[];
  message: string;
  /** The mistake is the key itself, not its value. */
  isKey?: boolean;
}

const TYPE_NAMES: Record<string, string> = {
  string: 'text in double quotes',
  integer: 'a whole number',
  number: 'a number',
  boolean: 'true or false',
  array: 'a list in [ ]',
  object: 'an object in { }',
};

/** zod's issues in plain words, with what is allowed. String values are never quoted: one may be a secret. */
export function explain(schema: z.ZodType, data: unknown): Explanation[] {
  const issues = schema.safeParse(data, { reportInput: true }).error?.issues ?? [];
  if (issues.length === 0) return [];
  const root = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  return issues.flatMap((issue): Explanation[] => {
    const node = issue.path.reduce<JsonSchema>(childSchema, root);
    if (issue.code !== 'unrecognized_keys')
      return [{ path: issue.path, message: describeIssue(issue, node) }];
    const known = Object.keys(node.properties ?? {}).filter((key) => key !== '$schema');
    const fallback = known.length > 0 ? ` The keys here are ${known.join(', ')}.` : ' Remove it.';
    return issue.keys.map((key) => ({
      path: [...issue.path, key],
      message: `is not a known key.${didYouMean(key, known) || fallback}`,
      isKey: true,
    }));
  });
}

/** `pipelines[0].repo` */
export function pathName(path: PropertyKey[]): string {
  return clip(z.core.toDotPath(path), 120) || 'the top level';
}

function childSchema(node: JsonSchema, key: PropertyKey): JsonSchema {
  const child =
    typeof key === 'number' ? node.items : (node.properties?.[String(key)] ?? node.additionalProperties);
  return typeof child === 'object' && !Array.isArray(child) ? child : {};
}

function describeIssue(issue: z.core.$ZodIssue, node: JsonSchema): string {
  const { code, input } = issue;
  const wanted = describeExpected(node);
  if (code === 'too_small' && issue.origin !== 'number' && issue.minimum === 1 && input !== undefined)
    return 'must not be empty.';
  const isSize = code === 'too_small' || code === 'too_big';
  const isMismatch =
    code === 'invalid_type' || code === 'invalid_value' || (isSize && typeof input === 'number');
  if (!wanted || !isMismatch) return issue.message;
  if (input === undefined) return `is missing. Add it, as ${wanted}.`;
  if (typeof input !== 'string') return `must be ${wanted}, not ${describeValue(input)}.`;
  if (typeof (node.const ?? node.enum?.[0]) !== 'string' && /^(-?[\d.]+|true|false)$/.test(input)) {
    return `must be ${wanted}, without quotes.`;
  }
  return `must be ${wanted}.${didYouMean(input, node.enum?.map(String) ?? [])}`;
}

function describeExpected(node: JsonSchema): string | undefined {
  const choices = node.enum ?? (node.const === undefined ? undefined : [node.const]);
  if (choices) return choices.map((choice) => JSON.stringify(choice)).join(' or ');
  const name = TYPE_NAMES[String(node.type)];
  // zod gives every integer the bounds of a safe one, which would only be noise here.
  const [above, min, max] = [node.exclusiveMinimum, node.minimum, node.maximum].map((bound) =>
    typeof bound === 'number' && Math.abs(bound) < Number.MAX_SAFE_INTEGER ? bound : undefined,
  );
  if (min !== undefined)
    return max === undefined ? `${name} of ${min} or more` : `${name} from ${min} to ${max}`;
  if (above !== undefined) return `${name} above ${above}${max === undefined ? '' : ` and at most ${max}`}`;
  return max === undefined ? name : `${name} of at most ${max}`;
}

function describeValue(value: unknown): string {
  if (Array.isArray(value)) return 'a list';
  return typeof value === 'object' && value !== null ? 'an object' : String(value);
}
