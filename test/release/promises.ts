// An interface is described as lines of text, one for each promise. A release's lines must all still be there.
import { existsSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import type { Release } from './releases.js';

const REQUIRED = 'required: ';

/** `required` holds paths such as `tool.argument`. One may be required only if it was then, or if its parent is new. */
export function expectKept(release: Release, list: string, lines: string[], required: string[] = []): void {
  const file = release.path(`interface/${list}.txt`);
  if (process.env.TEST_NEW_RELEASE === release.version && !existsSync(file)) {
    const all = new Set([...lines, ...required.map((path) => REQUIRED + path)]);
    writeFileSync(file, `${[...all].toSorted().join('\n')}\n`);
  }
  const frozen = release.text(`interface/${list}.txt`).trimEnd().split('\n');
  const parentOf = (path: string) => path.slice(0, path.lastIndexOf('.'));
  expect(
    {
      gone: frozen.filter((line) => !line.startsWith(REQUIRED) && !lines.includes(line)),
      newlyRequired: required.filter(
        (path) => frozen.includes(parentOf(path)) && !frozen.includes(REQUIRED + path),
      ),
    },
    `${release.version}/interface/${list}.txt`,
  ).toEqual({ gone: [], newlyRequired: [] });
}

/** Each key at any depth, with its type. A null promises only the key. */
export function keysIn(value: unknown, path: string): string[] {
  if (Array.isArray(value)) {
    const objects = value.filter((item) => typeof item === 'object' && item !== null);
    return [`${path}: array`, ...objects.flatMap((item) => keysIn(item, `${path}[]`))];
  }
  if (typeof value !== 'object' || value === null) return value === null ? [] : [`${path}: ${typeof value}`];
  return Object.entries(value).flatMap(([key, child]) => [
    `${path}.${key}`,
    ...keysIn(child, `${path}.${key}`),
  ]);
}

export interface JsonSchema {
  type?: string | string[];
  enum?: unknown[];
  properties?: Record<string, JsonSchema | object | boolean>;
  additionalProperties?: JsonSchema | boolean;
  required?: string[];
  items?: JsonSchema;
  $ref?: string;
  definitions?: Record<string, JsonSchema>;
}

/** What a schema accepts, and the keys that it requires. */
export function describeSchema(root: JsonSchema, name: string) {
  const [accepted, required]: [string[], string[]] = [[], []];
  function visit(node: JsonSchema | boolean | undefined, path: string): void {
    if (typeof node !== 'object') return;
    if (node.$ref) return visit(root.definitions?.[node.$ref.replace('#/definitions/', '')], path);
    accepted.push(
      path,
      ...[node.type ?? []].flat().map((type) => `${path}: ${type}`),
      ...(node.enum ?? []).map((choice) => `${path} = ${String(choice)}`),
    );
    required.push(...(node.required ?? []).map((key) => `${path}.${key}`));
    for (const [key, child] of Object.entries(node.properties ?? {})) visit(child, `${path}.${key}`);
    visit(node.additionalProperties, `${path}.*`);
    visit(node.items, `${path}[]`);
  }
  visit(root, name);
  return { accepted, required };
}
