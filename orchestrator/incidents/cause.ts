import { stripVTControlCharacters } from 'node:util';
import { isSource } from '../../lib/dbt/artifacts.js';
import { WAREHOUSE_TYPES } from '../../lib/warehouses/registry.js';
import type { Cause, Incident } from '../store/incident.js';
import { hashParts } from '../store/tables.js';
import type { FailedNode } from './trigger.js';

/** An incident keeps this many failures, nodes and commits. */
const MAX_KEPT = 200;
/** Every failed test has this error, whatever its cause. */
const FAILED_TEST = /^got # result, configured to/;

/** About the warehouse or the login, and not about the table that it happens to name. */
const OUTAGE = /\b(?:(?:dead)?lock|conflict|time ?out|timed out|connect|denied|privilege|memory|suspended)/;

const NOISE: [RegExp, string][] = [
  // dbt's heading, and where the compiled file is.
  [/^\s*(?:(?:\w+ )+error in .*|compiled (?:code|sql) at .*)\s*$/gm, ''],
  ...WAREHOUSE_TYPES.flatMap(({ errors }) => errors.noise),
  [/\d{4}-\d\d-\d\d(?:[t ][\d:.]*\d(?:z|[+-][\d:]*\d)?)?/g, '#'],
  [/\b(?=[a-f-]{0,40}\d)[\da-f]{8}[\da-f-]*\b/g, '#'],
  [/\/tmp\/\S+/g, '#'],
  // A quoted value is one bad row among many. A quoted name is the cause.
  [/(?<=\b(?:string|value|timestamp|date|key|format:|range:) )(?:'[^\n]*?'|"[^"\n]*")(?!\w)/g, '#'],
  [/\b\d+(?:[.,]\d+)*(?:m?s)?\b/g, '#'],
  [/\b(result|row)s\b/g, '$1'],
  [/\s+/g, ' '],
];

export function normalizeError(error = ''): string {
  const text = stripVTControlCharacters(error.slice(0, 4000)).toLowerCase();
  return NOISE.reduce((rest, [noise, replacement]) => rest.replace(noise, replacement), text)
    .trim()
    .slice(0, 500);
}

/** A dbt id and the plain name that a Job reports are the same node. */
export function nodeName(node: string): string {
  const id = node.trim().toLowerCase();
  const [, kind, rest = ''] = /^(model|seed|snapshot|test|unit_test|source)\.[^.]+\.(.+)$/.exec(id) ?? [];
  if (!kind) return id;
  if (kind === 'source') return rest;
  return (kind === 'unit_test' ? rest.split('.').at(-1) : rest.split('.')[0]) ?? rest;
}

export function toCause({ node, error, upstream = [] }: FailedNode): Cause {
  const cause = { node: nodeName(node), error: normalizeError(error), upstream: upstream.map(nodeName) };
  return isSource(node) ? { ...cause, is_freshness: true } : { ...cause, error_hash: hashError(cause) };
}

/** An outage gives every node the same error, which may quote that node's table. */
function hashError({ node, error }: Cause): string | undefined {
  if (!error || FAILED_TEST.test(error)) return undefined;
  const name = OUTAGE.test(error) ? node.split('.').at(-1) : undefined;
  const words = error.split(/(\w+)/).map((word) => (word.replace(/__dbt_\w+$/, '') === name ? '#' : word));
  return hashParts(words.join('')).slice(0, 16);
}

/** The first stays, since the incident is stored under it. */
export function addCauses(known: Cause[], added: Cause[]): Cause[] {
  const all = [...known];
  for (const cause of added) if (!all.some((other) => isSameCause(other, cause))) all.push(cause);
  return all.length > MAX_KEPT ? all.toSpliced(1, all.length - MAX_KEPT) : all;
}

export function appendCapped<T>(list: T[], item: T): T[] {
  return list.includes(item) ? list : [...list, item].slice(-MAX_KEPT);
}

/** A build says nothing about such an incident, and a freshness check nothing about any other. */
export function isAboutFreshness({ causes }: Pick<Incident, 'causes'>): boolean {
  return causes.some(({ is_freshness }) => is_freshness);
}

export function isSameCause(a: Cause, b: Cause): boolean {
  return a.node === b.node && a.error === b.error;
}

export function hasSameError(a: Cause, b: Cause): boolean {
  return a.error_hash !== undefined && a.error_hash === b.error_hash;
}

/** One feeds the other, both have the same error, or on one node, one error quotes the other or is missing. */
export function mayShareCause(a: Cause, b: Cause): boolean {
  if (a.node === b.node) return a.error.includes(b.error) || b.error.includes(a.error);
  // One loader fills all the tables of a source.
  if (a.is_freshness && b.is_freshness) return a.node.split('.')[0] === b.node.split('.')[0];
  if (hasSameError(a, b) || a.upstream.includes(b.node) || b.upstream.includes(a.node)) return true;
  return a.error === b.error && a.upstream.some((node) => b.upstream.includes(node));
}
