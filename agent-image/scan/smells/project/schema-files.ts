import { parseDocument } from 'yaml';
import { z } from 'zod';
import { findUnreadableReason } from '../syntax/parse.js';
import type { ProjectRelation } from './project.js';
import { type Settings, settingsSchema } from './settings.js';

/** Skips invalid entries and keeps the rest. */
const lenientList = <T>(member: z.ZodType<T>) =>
  z
    .array(z.unknown())
    .catch([])
    .transform((all) => all.flatMap((each) => member.safeParse(each).data ?? []));
const name = z.string().transform((text) => text.toLowerCase());
const plain = z
  .string()
  .regex(/^[^{]+$/)
  .pipe(name)
  .optional()
  .catch(undefined);
const tested = { name, tests: lenientList(z.unknown()), data_tests: lenientList(z.unknown()) };
const entrySchema = z.object({
  ...tested,
  identifier: plain,
  config: settingsSchema,
  meta: settingsSchema,
  columns: lenientList(z.object(tested)),
});
export const fileSchema = z.object({
  models: lenientList(entrySchema),
  seeds: lenientList(entrySchema),
  snapshots: lenientList(entrySchema),
  sources: lenientList(
    z.object({
      name: z.string(),
      database: plain,
      schema: z.string().optional().catch(undefined),
      tables: lenientList(entrySchema.extend({ name: z.string() })),
    }),
  ),
});

export type Entry = z.infer<typeof entrySchema>;

/** A YAML file's settings, or why it cannot be read. */
export function parseYaml(text: string): Settings | string {
  try {
    const reason = findUnreadableReason(text);
    if (reason) return reason;
    const source = text.replace(/\r\n?/g, '\n');
    const document = parseDocument(source, { merge: true, uniqueKeys: false, logLevel: 'silent' });
    const [error] = document.errors;
    if (error) return `line ${error.linePos?.[0].line ?? 1}: it is not valid YAML`;
    return settingsSchema.parse(document.toJS({ maxAliasCount: 10_000 }));
  } catch {
    return 'it is not valid YAML';
  }
}

/** The unique keys that the entry's tests enforce. */
export function declaredKeys(entry: Entry | undefined): ProjectRelation['keys'] {
  const tests = entry
    ? [...parseTests(entry), ...entry.columns.flatMap((column) => parseTests(column, column.name))]
    : [];
  const notNull = tests.filter(({ test }) => test === 'not_null').flatMap(({ columns }) => columns);
  return tests
    .filter(({ test, columns }) => /^unique(_combination_of_columns)?$/.test(test) && columns.length > 0)
    .map(({ test, columns }) => ({
      columns,
      allowsNulls: test === 'unique' && !columns.every((column) => notNull.includes(column)),
    }));
}

function parseTests({ tests, data_tests }: Pick<Entry, 'tests' | 'data_tests'>, column?: string) {
  return [...tests, ...data_tests].flatMap((each) => {
    const [test = '', given] =
      typeof each === 'string' ? [each] : (Object.entries(settingsSchema.parse(each))[0] ?? []);
    const own = settingsSchema.parse(given);
    const options = { ...own, ...settingsSchema.parse(own.arguments), ...settingsSchema.parse(own.config) };
    // A test that only warns, or that checks only some rows, guarantees nothing.
    const isLenient =
      ['where', 'error_if'].some((key) => options[key]) ||
      (options.enabled ?? true) !== true ||
      plain.parse(options.severity ?? 'error') !== 'error';
    const columns = lenientList(name).parse(
      options.combination_of_columns ?? [column ?? options.column_name],
    );
    return isLenient ? [] : [{ test: test.split('.').at(-1) ?? '', columns }];
  });
}
