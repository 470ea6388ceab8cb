import { clip, count, number } from '../../../lib/util/text.js';
import { findShowableColumns } from '../../lineage/labels.js';
import type { Node } from '../../pipelines/graph.js';
import { queryCounts, unlessSqlError } from '../../sandbox/warehouse.js';
import { shortName } from '../../sql/names.js';
import { findBadValues } from '../playbooks/bad-values.js';
import { findUpstreamReads } from '../playbooks/first-read.js';
import type { FailureContext, Input } from '../playbooks/playbook.js';

/** Reports the bad rows and their owner when no playbook found a fix. */
export async function explainData(context: FailureContext): Promise<void> {
  const bad = await findBadValues(context);
  const { node } = context.fault;
  if (bad && !context.isExplained()) {
    const { name, top, rows, reader, input } = bad;
    const { warehouse } = context.workspace;
    const table = warehouse.sqlName('sandbox', input.table);
    const [all = 0] = await queryCounts(warehouse, `select count(*) from ${table}`);
    await assignToOwner(context, top.input, {
      title: `${name} has values that cannot be converted`,
      root_cause: `\`${name}\` has text that ${reader.name} cannot convert, in ${number(rows)} of ${count(all, 'row')}. It is not a placeholder or a date.${await bad.describeOrigin()}`,
      ask: 'what those values mean, or to resend them. Nulling or dropping them would pass the build but lose real data',
    });
  } else if (node?.kind === 'test' && node.sql && !context.isExplained()) {
    await explainTest(context, node);
  }
}

async function explainTest(context: FailureContext, test: Node): Promise<void> {
  const { warehouse } = context.workspace;
  const failing = `(${test.sql}\n)`;
  const [rows] = (await unlessSqlError(queryCounts(warehouse, `select count(*) from ${failing}`))) ?? [];
  const inputs = context.inputTables(test);
  const { kind, column: tested, subject: id } = test.test ?? {};
  const subject = inputs.find(({ node }) => node.id === id) ?? inputs.at(-1);
  if (!rows || !subject) return;
  const column = tested?.replaceAll('"', '');
  const [top] = column ? await findUpstreamReads(context, { reader: test, input: subject, column }) : [];
  const origin = top?.input ?? subject;
  const location = column
    ? `\`${subject.node.name}.${column}\``
    : inputs.map(({ node }) => node.name).join(' and ');
  const from =
    top && origin !== subject ? ` It comes unchanged from \`${shortName(origin.table)}.${top.column}\`.` : '';
  const parent = kind === 'relationships' ? inputs.find((input) => input !== subject) : undefined;
  if (!parent || !top) {
    const root_cause = `The test ${test.name} finds ${count(rows, 'failing row')} in ${location}.${from}${await context.describeOrigin(origin)}`;
    await context.learn({ root_cause });
    return;
  }

  const counting = `select count(distinct from_field) from ${failing}`;
  const [keys = 0] = await queryCounts(warehouse, counting).catch(() => []);
  const parentColumn = test.test?.parentColumn?.replaceAll('"', '') ?? '';
  const parentRead = { reader: test, input: parent, column: parentColumn };
  const [{ input: home }] = await findUpstreamReads(context, parentRead);
  const mayShow = findShowableColumns(context.workspace, await context.lineage());
  const sampling = `select distinct from_field from ${failing} order by 1`;
  const samples =
    mayShow(subject.node, column ?? '') && (await unlessSqlError(warehouse.query(sampling, { rows: 3 })));
  const examples = samples ? `, such as ${samples.rows.map(([id]) => clip(id ?? '', 40)).join(', ')},` : '';
  const isOrphan = `${warehouse.dialect.quote(top.column)} in (select from_field from ${failing})`;
  const provenance = await context.describeOrigin(origin, isOrphan);
  await assignToOwner(context, home, {
    title: `${subject.node.name} references rows missing from ${parent.node.name}`,
    root_cause: `${location} has ${count(rows, 'orphan row')}: ${count(keys, 'id')}${examples} missing from ${parent.node.name} (${shortName(home.table)}).${from}${provenance}`,
    ask: 'to load the missing rows, or to explain them. Filtering the orphans or loosening the test would hide real records',
  });
}

function assignToOwner(
  context: FailureContext,
  { node }: Input,
  { ask, ...facts }: { title: string; root_cause: string; ask: string },
) {
  const { owner } = node;
  return context.learn({ ...facts, owner, next_step: `Ask ${owner ?? "the table's owner"} ${ask}.` });
}
