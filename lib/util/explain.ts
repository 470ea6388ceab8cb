import { z } from 'zod';
import { clip, didYouMean } from './text.js';

type Rules = z.core.JSONSchema.JSONSchema;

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

/** zod's issues in plain words, with what is allowed. Text values are never repeated: one may be a secret. */
export function explain(schema: z.ZodType, data: unknown): Explanation[] {
  const issues = schema.safeParse(data, { reportInput: true }).error?.issues ?? [];
  if (issues.length === 0) return [];
  const root = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  return issues.flatMap((issue): Explanation[] => {
    const rules = issue.path.reduce<Rules>(rulesUnder, root);
    if (issue.code !== 'unrecognized_keys') return [{ path: issue.path, message: messageFor(issue, rules) }];
    const known = Object.keys(rules.properties ?? {}).filter((key) => key !== '$schema');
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

function rulesUnder(rules: Rules, key: PropertyKey): Rules {
  const child =
    typeof key === 'number' ? rules.items : (rules.properties?.[String(key)] ?? rules.additionalProperties);
  return typeof child === 'object' && !Array.isArray(child) ? child : {};
}

function messageFor(issue: z.core.$ZodIssue, rules: Rules): string {
  const { code, input } = issue;
  const wanted = describe(rules);
  const isSize = code === 'too_small' || code === 'too_big';
  if (
    isSize &&
    issue.origin !== 'number' &&
    input !== undefined &&
    code === 'too_small' &&
    issue.minimum === 1
  ) {
    return 'must not be empty.';
  }
  const isMismatch =
    code === 'invalid_type' || code === 'invalid_value' || (isSize && typeof input === 'number');
  if (!wanted || !isMismatch) return issue.message;
  if (input === undefined) return `is missing. Add it, as ${wanted}.`;
  if (typeof input !== 'string') return `must be ${wanted}, not ${kindOf(input)}.`;
  if (typeof (rules.const ?? rules.enum?.[0]) !== 'string' && /^(-?[\d.]+|true|false)$/.test(input)) {
    return `must be ${wanted}, without quotes.`;
  }
  return `must be ${wanted}.${didYouMean(input, rules.enum?.map(String) ?? [])}`;
}

function describe(rules: Rules): string | undefined {
  const choices = rules.enum ?? (rules.const === undefined ? undefined : [rules.const]);
  if (choices) return choices.map((choice) => JSON.stringify(choice)).join(' or ');
  const name = TYPE_NAMES[String(rules.type)];
  // zod gives every integer the bounds of a safe one, which would only be noise here.
  const [above, min, max] = [rules.exclusiveMinimum, rules.minimum, rules.maximum].map((bound) =>
    typeof bound === 'number' && Math.abs(bound) < Number.MAX_SAFE_INTEGER ? bound : undefined,
  );
  if (min !== undefined)
    return max === undefined ? `${name} of ${min} or more` : `${name} from ${min} to ${max}`;
  if (above !== undefined) return `${name} above ${above}${max === undefined ? '' : ` and at most ${max}`}`;
  return max === undefined ? name : `${name} of at most ${max}`;
}

function kindOf(value: unknown): string {
  if (Array.isArray(value)) return 'a list';
  return typeof value === 'object' && value !== null ? 'an object' : String(value);
}
