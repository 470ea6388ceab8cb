// dbt's settings for one model come from dbt_project.yml, a schema file and the model's own `config()`.
import { z } from 'zod';
import { calleeName, isString, splitAt, type Tag } from '../../../sql/jinja-tags.js';
import { COMPUTED } from './project.js';

export type Settings = Record<string, unknown>;

export const settingsSchema = z.record(z.string(), z.unknown()).catch({});
const names = z.union([z.string().transform((name) => [name]), z.array(z.coerce.string())]);
const metaSchema = z.object({ meta: z.object({ midwatch: z.object({ ignore: names }) }) });

/** The rules that `meta: {midwatch: {ignore: [...]}}` names. */
export function ignoredRules(settings: Settings): string[] {
  return settings.meta ? (metaSchema.safeParse(settings).data?.meta.midwatch.ignore ?? []) : [];
}

/** The settings at each level of `models:` along this path, outermost first. */
export function layersAlong(tree: unknown, path: string[]): Settings[] {
  const level = settingsSchema.parse(tree);
  const own = Object.fromEntries(
    Object.entries(level).map(([key, value]) => [key.replace(/^\+/, ''), value]),
  );
  const [next, ...rest] = path;
  return next !== undefined && Object.hasOwn(level, next) ? [own, ...layersAlong(level[next], rest)] : [own];
}

export function mergeLayers(layers: Settings[]): Settings {
  const entries = layers.flatMap((layer) => Object.entries(layer));
  const hasJinja = (value: unknown) => typeof value === 'string' && /\{[{%]/.test(value);
  return Object.fromEntries(entries.map(([key, value]) => [key, hasJinja(value) ? COMPUTED : value]));
}

export function parseConfigCalls(tags: Tag[]): Settings[] {
  const calls = tags.filter((tag) => tag.statement === '' && calleeName(tag) === 'config');
  const layers = calls.map(({ tokens }) => {
    const entries = splitMembers(tokens.slice(1)).flatMap((arg): [string, unknown][] => {
      if (arg[1] === '=') return [[arg[0] ?? '', parseValue(arg.slice(2))]];
      const value = parseValue(arg);
      return value === COMPUTED ? [['materialized', COMPUTED]] : Object.entries(settingsSchema.parse(value));
    });
    return Object.fromEntries(entries);
  });
  // Calls that disagree are in the branches of an `if`.
  const kinds = new Set(layers.map(({ materialized }) => materialized).filter(Boolean));
  return kinds.size > 1 ? [...layers, { materialized: COMPUTED }] : layers;
}

const splitMembers = (tokens: string[]) =>
  splitAt(',', tokens.slice(1, -1)).filter((each) => each.length > 0);

function parseValue(tokens: string[]): unknown {
  const [first = ''] = tokens;
  if (tokens.length === 1 && isString(first)) return first.slice(1, -1);
  if (tokens.length === 1 && /^(true|false)$/i.test(first)) return first.toLowerCase() === 'true';
  if (tokens.length === 1 && /^none$/i.test(first)) return null;
  if (first === '[' && tokens.at(-1) === ']') return splitMembers(tokens).map(parseValue);
  if (first !== '{' || tokens.at(-1) !== '}') return COMPUTED;
  return Object.fromEntries(
    splitMembers(tokens).map(([key = '', , ...value]) => [key.slice(1, -1), parseValue(value)]),
  );
}
