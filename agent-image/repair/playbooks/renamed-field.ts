import { readBothJsonKeys, replaceField, replaceJsonKey } from '../../sql/fields.js';
import { describeFieldRenames, findFieldRenames } from '../causes/renamed-fields.js';
import { editKey, isValueChange, inlinedModels, type Playbook } from './playbook.js';

/** A struct's field or a JSON key has a new name, in every row or in some. */
export const renamedField: Playbook = {
  name: 'renamed-field',
  async attempt(context) {
    const { grammar } = context;
    const renames = await findFieldRenames(context);
    const edits = new Map<string, string>();
    const done = new Set<string>();
    for (const { kind, old, name, reader } of renames) {
      if (name === undefined) return [];
      const field = { name, sql: await context.formatName(name) };
      // Another table of a union may still use the old name.
      const isOnly =
        renames.every((other) => other.old !== old || other.isEverywhere) &&
        context.inputTables(reader).length === 1;
      const editJson = isOnly ? replaceJsonKey : readBothJsonKeys;
      for (const model of inlinedModels(context, reader)) {
        const key = editKey(model, old, name);
        if (done.has(key)) continue;
        done.add(key);
        await context.editSql(model, edits, (text) =>
          kind === 'field' ? replaceField(text, grammar, old, field) : editJson(text, grammar, old, name),
        );
      }
    }
    if (edits.size === 0) return [];
    const list = (texts: string[]) => [...new Set(texts)].join(' and ');
    return [
      {
        edits,
        title: `Read ${list(renames.map(({ old, name }) => `${old} from ${name}`))} in ${list(renames.map(({ reader }) => reader.name))}`,
        cause: await describeFieldRenames(context, renames),
        evidence: renames.flatMap(({ evidence }) => evidence),
        expects: renames.some(({ kind }) => kind === 'JSON key') ? isValueChange : undefined,
      },
    ];
  },
};
