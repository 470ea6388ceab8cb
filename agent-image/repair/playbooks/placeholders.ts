import { count } from '../../../lib/util/text.js';
import { queryPlaceholders, withoutPlaceholders } from '../../proof/values/placeholders.js';
import { literal } from '../../sql/names.js';
import { findBadValues } from '../causes/bad-values.js';
import { askOwner } from '../causes/cause.js';
import { convertColumn } from './column-edits.js';
import { findUpstreamReads } from './first-read.js';
import type { Playbook, PlaybookFix } from './playbook.js';

/** A cast fails only on placeholder strings that mean "no value", such as 'N/A'. */
export const placeholders: Playbook = {
  name: 'placeholders',
  async attempt(context) {
    const bad = await findBadValues(context);
    if (!bad || bad.unexplained > 0) return [];
    const { warehouse } = context.workspace;
    const { name, column, top, rows, failing, reader } = bad;
    const strings = await queryPlaceholders(warehouse, failing, column);
    const listed = strings.map((text) => `\`${literal(text)}\``).join(' or ');
    const cause = `\`${name}\` has ${listed} in ${count(rows, 'row')}, which the cast in ${reader.name} cannot convert.${await bad.describeOrigin()}`;
    await context.learn({
      root_cause: cause,
      ...askOwner(top.input, 'whether those rows really have no value, or to resend them'),
    });
    const fixes: PlaybookFix[] = [];
    for (const read of await findUpstreamReads(context, bad)) {
      const edits = await convertColumn(context, read, (use, cased) =>
        withoutPlaceholders(warehouse.dialect, use, strings, cased),
      );
      const evidence = [`Every value that fails the cast is ${listed}.`];
      const title = `Read placeholders in ${read.column} as NULL in ${read.reader.name}`;
      if (edits) fixes.push({ edits, title, cause, evidence });
    }
    return fixes;
  },
};
