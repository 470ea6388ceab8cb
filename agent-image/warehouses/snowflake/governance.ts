import { z } from 'zod';
import { exactName, literal } from '../../../lib/warehouses/snowflake/names.js';
import { type Session, SnowflakeError } from '../../../lib/warehouses/snowflake/session.js';
import type { BlindSpot } from '../../sandbox/warehouse.js';
import { ansiName, type Relation, shortName } from '../../sql/names.js';

/** What each kind of policy on a whole table keeps from the role. */
const TABLE_POLICIES: Record<string, string> = {
  ROW_ACCESS_POLICY: 'The rows that a row access policy hides',
  AGGREGATION_POLICY: 'The rows that an aggregation policy hides',
  JOIN_POLICY: 'The rows that a join policy hides',
  PRIVACY_POLICY: 'The values that a privacy policy hides',
};
const KINDS = ['MASKING_POLICY', 'PROJECTION_POLICY', ...Object.keys(TABLE_POLICIES)];
const POLICIES = `select policy_kind, ref_database_name, ref_schema_name, ref_entity_name, ref_entity_domain,
  ref_column_name, tag_name from snowflake.account_usage.policy_references
  where policy_kind in (${KINDS.map(literal).join(', ')})`;
const text = z.string().nullable();
const policySchema = z.object({
  policy_kind: z.string(),
  ref_database_name: text,
  ref_schema_name: text,
  ref_entity_name: text,
  ref_entity_domain: text,
  ref_column_name: text,
  tag_name: text,
});
const tagSchema = z.object({ tag_name: z.string(), level: z.string(), column_name: text });

interface Protection {
  /** A clone keeps what is set on the table itself, and not what it inherits from its schema or database. */
  survivesClone: boolean;
  blindSpots: BlindSpot[];
}

/** The policies on production's tables, as far as the role can see them. */
export class Governance {
  private policies?: Promise<z.infer<typeof policySchema>[] | undefined>;

  constructor(
    private readonly session: Session,
    private readonly signal: AbortSignal,
  ) {}

  async queryProtection(relation: Relation): Promise<Protection> {
    const policies = await (this.policies ??= this.tryQuery(POLICIES, policySchema));
    if (policies?.length === 0) return { survivesClone: true, blindSpots: [] };
    const tags = await this.tryQuery(
      `select tag_name, level, column_name from table(${exactName(relation.database)}.information_schema.tag_references_all_columns(${literal(ansiName(relation))}, 'table'))`,
      tagSchema,
    );
    const masksByTag = (tag: string) =>
      policies?.some(
        (each) => (each.ref_entity_domain === 'TAG' ? each.ref_entity_name : each.tag_name) === tag,
      ) ?? true;
    const own = (policies ?? []).filter(
      (each) =>
        each.ref_database_name === relation.database &&
        each.ref_schema_name === relation.schema &&
        each.ref_entity_name === relation.name,
    );
    const masked = new Set([
      ...own.flatMap((each) => (each.policy_kind === 'MASKING_POLICY' && each.ref_column_name) || []),
      ...(tags ?? []).flatMap((tag) => (masksByTag(tag.tag_name) && tag.column_name) || []),
    ]);
    const name = shortName(relation);
    const blindSpots: BlindSpot[] = [...masked].map((column) => ({
      relation,
      column,
      what: `The values that a masking policy may hide in ${name}.${column}`,
    }));
    for (const { policy_kind: kind, ref_column_name: column } of own) {
      if (kind in TABLE_POLICIES) blindSpots.push({ relation, what: `${TABLE_POLICIES[kind]} in ${name}` });
      if (kind === 'PROJECTION_POLICY' && column) {
        const what = `The values that a projection policy may hide in ${name}.${column}`;
        blindSpots.push({ relation, column, what });
      }
    }
    const unknown = `Whether a policy hides values or rows in ${name}, which the role cannot look up`;
    if (!policies || !tags) blindSpots.push({ relation, what: unknown });
    // The list of policies lags by up to two hours, so any inherited tag counts.
    return { survivesClone: tags?.every(({ level }) => /^(TABLE|COLUMN)$/.test(level)) ?? false, blindSpots };
  }

  private tryQuery<T>(sql: string, schema: z.ZodType<T>): Promise<T[] | undefined> {
    return this.session
      .records(sql, schema, { signal: this.signal })
      .catch((error: unknown) => (error instanceof SnowflakeError ? undefined : Promise.reject(error)));
  }
}
